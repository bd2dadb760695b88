# The simulated CUDA driver. Tests select it by putting this build folder on LD_LIBRARY_PATH.
add_library(sim_cuda SHARED
  access.c address.c backing.c block.c call.c capture.c context.c copy.c event.c ferry_kernels.cu
  fiber.c flag.c gpu.c graph.c grid.c ipc.c jitter.c memory.c module.c pointer.c pool.c queue.c
  stream.c switches.c test_kernels.cu transform.c vmm.c window.c)
# Kernels are too slow for the tests unless they are optimised, in every kind of build.
set_source_files_properties(ferry_kernels.cu test_kernels.cu PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS "-O2;-g1;-Wno-unknown-pragmas")
target_include_directories(sim_cuda PRIVATE .. ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(sim_cuda PRIVATE Threads::Threads m)
# Its threads outlive any dlclose.
target_link_options(sim_cuda PRIVATE LINKER:-z,nodelete)
# As in the real one, a preloaded library does not get its calls to itself.
target_link_options(sim_cuda PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(sim_cuda PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(sim_cufft SHARED cufft.c)
target_include_directories(sim_cufft PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(sim_cufft PRIVATE sim_cuda Threads::Threads)
set_target_properties(sim_cufft PROPERTIES
  OUTPUT_NAME cufft SUFFIX .so.12 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(sim_test sim_test.c fixture.c kernel_cases.c)
target_include_directories(sim_test PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(sim_test PRIVATE sim_cuda)
foreach(case asynchrony one_queue moving_streams cpu_fault kernel_fault free host_alias ipc mappings
             transfers ring_of_blocks ring_of_ranks kernel_rules switches kill graph external_event refusals)
  add_test(NAME simulator/${case} COMMAND sim_test ${case})
  set_tests_properties(simulator/${case} PROPERTIES
    TIMEOUT 60 ENVIRONMENT LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR})
endforeach()

find_path(SIM_CUDA_HEADERS cuda.h HINTS ${CUDAToolkit_INCLUDE_DIRS} PATHS /usr/local/cuda/include)
if(SIM_CUDA_HEADERS)
  add_library(sim_abi_check OBJECT abi_check.c)
  target_include_directories(sim_abi_check SYSTEM PRIVATE ${SIM_CUDA_HEADERS})
  target_include_directories(sim_abi_check PRIVATE ${PROJECT_SOURCE_DIR}/include
                                                   ${PROJECT_SOURCE_DIR}/src)
endif()
