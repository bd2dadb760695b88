# What --gpus preloads. It does not use the engine.
file(GLOB gpus_sources CONFIGURE_DEPENDS *.c)
list(FILTER gpus_sources EXCLUDE REGEX "/linked\\.c$")
add_library(ferry_gpus SHARED ${gpus_sources} ../cli/doctor/elf_file.c
                              ../src/standalone/lower_error.c)
target_include_directories(ferry_gpus PRIVATE ../cli)
target_link_libraries(ferry_gpus PRIVATE ferry_lower)
# Its table must hold its own functions, even where another tool that wraps them comes first.
target_link_options(ferry_gpus PRIVATE LINKER:-Bsymbolic-functions LINKER:--exclude-libs,ALL
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/versions.map)
set_target_properties(ferry_gpus PROPERTIES OUTPUT_NAME ferry-gpus
                                            LIBRARY_OUTPUT_DIRECTORY ${front_ends}/lib)
set_source_files_properties(libc.c loader.c PROPERTIES COMPILE_OPTIONS
                            "-O2;-foptimize-sibling-calls;-fno-sanitize=all;-fno-builtin")

# What `ferry config --gpus-libs` links, and the linker's options that lead there. The compiler
# expands `-Xlinker @FILE` itself, so only the file's first option is the linker's own.
add_library(ferry_gpus_linked STATIC linked.c)
target_compile_options(ferry_gpus_linked PRIVATE -fno-sanitize=all)
set_target_properties(ferry_gpus_linked PROPERTIES OUTPUT_NAME ferry-gpus-linked
                                                   ARCHIVE_OUTPUT_DIRECTORY ${front_ends}/lib)
add_custom_command(
  TARGET ferry_gpus_linked POST_BUILD
  COMMAND ${CMAKE_NM} $<TARGET_FILE:ferry_gpus_linked> |
          sed -n -e "1i --undefined=__wrap_cudaSetDevice" -e "s/.* T __wrap_/-Wl,--wrap=/p" >
          ${front_ends}/lib/ferry-gpus.options
  VERBATIM)

add_dependencies(ferry_cli ferry_gpus ferry_gpus_linked)
install(TARGETS ferry_gpus ferry_gpus_linked DESTINATION ${installed_front_ends}/lib)
install(FILES ${front_ends}/lib/ferry-gpus.options DESTINATION ${installed_front_ends}/lib)
