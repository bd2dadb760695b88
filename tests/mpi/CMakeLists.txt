# MPI programs for each family, in a folder of its name, and the cases of run.sh that launch them.
set(example ${PROJECT_SOURCE_DIR}/examples/mpi_send.c)
add_custom_target(mpi_tests)
add_dependencies(mpi_tests ferry_cli sim_cufft example_allreduce)
include(CheckSymbolExists)
find_path(CUFFT_HEADERS cufftXt.h PATHS /usr/local/cuda/include)

add_executable(mpi_load load.c)
target_link_libraries(mpi_load PRIVATE ${CMAKE_DL_LIBS})
add_executable(mpi_unload unload.c)
target_link_libraries(mpi_unload PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(mpi_unload PRIVATE -fPIC)
set_target_properties(mpi_unload PROPERTIES ENABLE_EXPORTS ON)
add_library(mpi_newer MODULE newer.c)
set_target_properties(mpi_newer PROPERTIES C_VISIBILITY_PRESET default)
add_dependencies(mpi_tests mpi_load mpi_unload mpi_newer)

# test_support has a main function, and makes its own ranks.
add_library(mpi_support OBJECT ../support/buffer.c ../support/check.c ../support/gpu.c
                               ../support/system.c yield.c)
target_include_directories(mpi_support PUBLIC ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(mpi_support PUBLIC ferry Threads::Threads ${CMAKE_DL_LIBS} m)

# place(TARGET FAMILY NAME LIBRARY...): the libraries come before the MPI.
function(place target family name)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} PREFIX ""
                        RUNTIME_OUTPUT_DIRECTORY ${family} LIBRARY_OUTPUT_DIRECTORY ${family})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${target} PRIVATE ${ARGN} mpi_${family} ${CMAKE_DL_LIBS})
  add_dependencies(mpi_tests ${target})
endfunction()

function(add_program family name)
  cmake_parse_arguments(PARSE_ARGV 2 program "" "" "SOURCES;LIBRARIES")
  add_executable(mpi_${name}_${family} ${program_SOURCES})
  set_target_properties(mpi_${name}_${family} PROPERTIES ENABLE_EXPORTS ON) # for yield.c
  place(mpi_${name}_${family} ${family} ${name} ${program_LIBRARIES})
endfunction()

# The simulated driver stands in at link time; the search path chooses one at run time.
function(add_fortran_programs family)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/bindings.F90)
  if(${family}_has_mpi_4)
    set(newer -DHAS_MPI_4)
  endif()
  foreach(binding 77 90 2008)
    set(program ${family}/fortran_${binding})
    add_custom_command(
      OUTPUT ${program}
      COMMAND ${mpi_fortran_${family}} -O0 -w -fallow-argument-mismatch ${sanitizer_flags}
              -DBINDING=${binding} ${newer} ${source} $<TARGET_FILE:sim_cuda> -o ${program}
      DEPENDS ${source} sim_cuda VERBATIM)
    list(APPEND programs ${program})
  endforeach()
  add_custom_target(mpi_fortran_${family} ALL DEPENDS ${programs})
  add_dependencies(mpi_tests mpi_fortran_${family})
endfunction()

foreach(family ${mpi_families})
  add_program(${family} random LIBRARIES mpi_support
              SOURCES random.c process.c shape.c step.c teams.c complete.c messages.c rings.c
                      collective.c movement.c reduction.c pack.c files.c file_forms.c windows.c)
  add_program(${family} directed LIBRARIES mpi_support ferry_nccl
              SOURCES directed.c process.c transfers.c limits.c mixing.c errors.c lifetimes.c
                      unseen.c stream_order.c file_rules.c file_forms.c window_rules.c staged.c
                      device_windows.c immediate.c lent.c step.c shape.c)
  add_program(${family} linked LIBRARIES ferry_mpi SOURCES ${example})
  add_program(${family} extensions LIBRARIES mpi_support ferry_mpi
              SOURCES directed.c process.c stream_ring.c extensions.c enqueue_rules.c stream_handles.c)
  target_compile_definitions(mpi_extensions_${family} PRIVATE WITH_EXTENSIONS)
  add_program(${family} nvshmem LIBRARIES ferry_nvshmem SOURCES nvshmem.c)
  if(CUFFT_HEADERS)
    add_program(${family} cufftmp LIBRARIES ferry_cufftmp ferry_nvshmem ferry_nccl ferry m
                SOURCES cufftmp.c ../support/check.c)
    target_include_directories(mpi_cufftmp_${family} PRIVATE ..)
    target_include_directories(mpi_cufftmp_${family} SYSTEM PRIVATE ${CUFFT_HEADERS})
  endif()
  get_target_property(CMAKE_REQUIRED_INCLUDES mpi_headers_${family} INTERFACE_INCLUDE_DIRECTORIES)
  get_target_property(CMAKE_REQUIRED_DEFINITIONS mpi_headers_${family} INTERFACE_COMPILE_OPTIONS)
  check_symbol_exists(MPI_SESSION_NULL mpi.h ${family}_has_mpi_4)
  if(${family}_has_mpi_4)
    add_program(${family} sessions LIBRARIES mpi_support SOURCES sessions.c process.c)
  endif()
  add_program(${family} optional SOURCES optional.c)
  target_compile_options(mpi_optional_${family} PRIVATE -fPIC)
  add_library(mpi_module_${family} MODULE ${example})
  add_library(mpi_optional_module_${family} MODULE optional.c)
  add_library(mpi_barrier_module_${family} MODULE barrier.c)
  target_link_libraries(mpi_barrier_module_${family} PRIVATE ferry)
  add_program(${family} barrier LIBRARIES ferry SOURCES barrier.c)
  foreach(module module optional_module barrier_module)
    set_target_properties(mpi_${module}_${family} PROPERTIES C_VISIBILITY_PRESET default)
    place(mpi_${module}_${family} ${family} ${module})
  endforeach()
  add_dependencies(mpi_tests example_mpi_send_${family})
  if(mpi_fortran_${family})
    add_fortran_programs(${family})
  endif()
endforeach()

function(add_cases family backend)
  foreach(case ${ARGN})
    set(name ${backend}.mpi.${family}.${case})
    set(lack "")
    if(NOT mpi_launcher_${family})
      set(lack ${family})
    elseif(case STREQUAL fortran AND NOT mpi_fortran_${family})
      set(lack "Fortran compiler for ${family}")
    elseif(case STREQUAL cufftmp AND NOT CUFFT_HEADERS)
      set(lack cufftXt.h)
    endif()
    if(lack)
      add_test(NAME ${name} COMMAND sh -c "echo 'There is no ${lack}.'; exit 77")
    else()
      add_test(NAME ${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${family}
                                    ${mpi_launcher_${family}} ${PROJECT_BINARY_DIR} ${backend} ${case})
    endif()
    set_tests_properties(${name} PROPERTIES LABELS ${backend} SKIP_RETURN_CODE 77 TIMEOUT 400)
  endforeach()
endfunction()

foreach(family openmpi mpich abi)
  add_cases(${family} host random loading)
  add_cases(${family} sim random files windows directed mixing extensions loading fortran nvshmem cufftmp)
  set_property(TEST sim.mpi.${family}.random APPEND PROPERTY LABELS slow)
  add_cases(${family} gpu random files windows directed mixing extensions loading fortran nvshmem cufftmp)
endforeach()
# The third build of one source: CI's time goes to the cases that depend on its handles.
set_property(TEST sim.mpi.abi.random sim.mpi.abi.mixing sim.mpi.abi.extensions
             APPEND PROPERTY LABELS release)

find_package(Python3 3.9 COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  message(STATUS "Skipping the test of the MPIs' headers: it needs Python 3.9")
  return()
endif()
foreach(family ${mpi_families})
  add_test(NAME host.mpi.${family}.header
           COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/header.py ${mpi_cc_${family}})
  set_tests_properties(host.mpi.${family}.header PROPERTIES LABELS host)
endforeach()
