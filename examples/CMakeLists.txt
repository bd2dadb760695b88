function(add_example name)
  add_executable(example_${name} ${name}.c)
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(example_${name} PRIVATE ferry::ferry ${ARGN})
endfunction()

foreach(name allreduce ring reshape one_thread survive)
  add_example(${name} ${CMAKE_DL_LIBS})
endforeach()

add_example(poisson ${CMAKE_DL_LIBS} m)
add_example(nccl_one_thread ferry_nccl ${CMAKE_DL_LIBS})
add_example(shmem_ring ferry_shmem)

# It takes only types from ferry.h, and does not link Ferry.
foreach(family ${mpi_families})
  add_executable(example_mpi_send_${family} mpi_send.c)
  set_target_properties(example_mpi_send_${family} PROPERTIES OUTPUT_NAME mpi_send_${family})
  target_include_directories(example_mpi_send_${family} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(example_mpi_send_${family} PRIVATE mpi_${family} ${CMAKE_DL_LIBS})
endforeach()

if(FERRY_NVCC AND NOT FERRY_CUDA STREQUAL OFF)
  get_filename_component(CUDAToolkit_ROOT ${FERRY_NVCC}/../.. ABSOLUTE)
  find_package(CUDAToolkit QUIET)
  if(TARGET CUDA::cudart_static)
    add_example(cuda_runtime CUDA::cudart_static)
  endif()
endif()
