file(GLOB cli_sources CONFIGURE_DEPENDS *.c */*.c)
add_executable(ferry_cli ${cli_sources} ../src/boot/contact.c ../src/boot/id.c
                          ../src/boot/launcher.c)
set_target_properties(ferry_cli PROPERTIES OUTPUT_NAME ferry)
target_include_directories(ferry_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ferry_cli PRIVATE ferry ferry_checker ferry_lower m)
