# A user's project: it takes an installed Ferry.
cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES C)

if(NVSHMEM)
  find_package(NVSHMEM 3 REQUIRED)
  add_executable(pes pes.c)
  target_link_libraries(pes PRIVATE nvshmem::nvshmem_host nvshmem::nvshmem_device)
  return()
endif()

set(repository ${PROJECT_SOURCE_DIR}/../../..)
find_package(ferry 0.1 REQUIRED)
add_executable(allreduce ${repository}/examples/allreduce.c)
target_link_libraries(allreduce PRIVATE ferry::ferry ${CMAKE_DL_LIBS})
