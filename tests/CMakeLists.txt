foreach(part sim support api nccl mpi shmem nvshmem check status python unit combine cli gpus cluster fuzz install bench)
  add_subdirectory(${part})
endforeach()
