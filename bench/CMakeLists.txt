# The peer programs. They share the harness of `ferry bench`, and are never installed.
file(GLOB harness_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cli/bench/*.c)
list(REMOVE_ITEM harness_sources ${PROJECT_SOURCE_DIR}/cli/bench/bench.c)
add_library(bench_harness STATIC ${harness_sources} ${PROJECT_SOURCE_DIR}/cli/usage.c)
target_include_directories(bench_harness PUBLIC ${PROJECT_SOURCE_DIR}/cli/bench
                                         PRIVATE ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(bench_harness PUBLIC ferry_lower)

add_executable(nccl-bench nccl_bench.c ${PROJECT_SOURCE_DIR}/src/standalone/lower_error.c)
set_target_properties(nccl-bench PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
target_link_libraries(nccl-bench PRIVATE ferry bench_harness)

add_executable(nccl-cost nccl_cost.c)
target_include_directories(nccl-cost PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(nccl-cost PRIVATE ferry ferry_nccl)

add_executable(startup-cost startup_cost.c)
target_include_directories(startup-cost PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(startup-cost PRIVATE ferry)

add_library(status_cost SHARED status_cost.c)
target_link_libraries(status_cost PRIVATE ferry_upper)
target_include_directories(status_cost PUBLIC ../include)
add_executable(status-cost status_cost_main.c)
target_link_libraries(status-cost PRIVATE status_cost)

foreach(family ${mpi_families})
  add_executable(mpi-bench-${family} mpi_bench.c mpi_halo.c mpi_overlap.c mpi_pingpong.c mpi_window.c)
  target_link_libraries(mpi-bench-${family} PRIVATE bench_harness mpi_${family})
endforeach()

find_library(FFTW_MPI fftw3f_mpi)
find_path(FFTW_HEADERS fftw3.h)
if(FFTW_MPI AND FFTW_HEADERS AND openmpi IN_LIST mpi_families)
  add_executable(fftw-bench fftw_bench.c ${PROJECT_SOURCE_DIR}/src/standalone/lower_error.c)
  target_link_libraries(fftw-bench PRIVATE bench_harness ferry ${FFTW_MPI} fftw3f mpi_openmpi m)
endif()

add_nvcc_program(nvshmem-bench ${CMAKE_CURRENT_SOURCE_DIR}/nvshmem_bench.cu -O2 -lnvshmem_host
                 -lnvshmem_device)

add_nvcc_program(launch-cost ${CMAKE_CURRENT_SOURCE_DIR}/launch_cost.cu -O2 -cudart shared)

add_executable(schedules schedules.c ../src/multinode/grid.c)
target_include_directories(schedules PRIVATE ../include ../src)

get_property(programs DIRECTORY PROPERTY BUILDSYSTEM_TARGETS)
add_custom_target(benchmarks)
add_dependencies(benchmarks ferry_cli ${programs})
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/launchers.txt
     "openmpi=${mpi_launcher_openmpi}\nmpich=${mpi_launcher_mpich}\n")
