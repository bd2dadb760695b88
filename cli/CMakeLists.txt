file(GLOB cli_sources CONFIGURE_DEPENDS *.c */*.c)
add_executable(ferry_cli ${cli_sources} ../src/bootstrap/secret.c
                          ../src/bootstrap/launcher.c ../src/standalone/lower_error.c
                          ../src/bootstrap/contact.c ../src/bootstrap/line.c
                          ../src/bootstrap/address.c ../src/bootstrap/interfaces.c
                          ../src/bootstrap/name_filter.c
                          ../src/bootstrap/unseen.c ../src/monitor/snapshot.c ../gpus/plan.c)
set_target_properties(ferry_cli PROPERTIES OUTPUT_NAME ferry)
target_include_directories(ferry_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set_source_files_properties(config.c PROPERTIES
                            COMPILE_DEFINITIONS "HEADERS_FROM_LIBRARIES=\"${headers}\"")
target_link_libraries(ferry_cli PRIVATE ferry ferry_checker ferry_lower m)

add_custom_command(
  OUTPUT ferry.1
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/manual.sh $<TARGET_FILE:ferry_cli> ferry.1
  DEPENDS ferry_cli ${PROJECT_SOURCE_DIR}/scripts/manual.sh
  VERBATIM)
add_custom_target(ferry_manual ALL DEPENDS ferry.1)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ferry.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
