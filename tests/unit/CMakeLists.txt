# These reach below the public API, so they link the library's objects.
foreach(program plans grid transfers handshake)
  add_executable(test_${program} ${program}.c ../support/check.c)
  target_include_directories(test_${program} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(test_${program} PRIVATE ferry_upper ferry_lower)
  add_test(NAME host.${program} COMMAND test_${program})
  set_tests_properties(host.${program} PROPERTIES LABELS host TIMEOUT 120)
endforeach()
