# One program serves the simulated driver and the real one. It is linked with stand-ins for the
# runtime and NVML, which have the real ones' names, and run.sh chooses which it finds.
add_library(sim_nvml SHARED nvml.c)
target_include_directories(sim_nvml PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_link_options(sim_nvml PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(sim_nvml PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
                                          LIBRARY_OUTPUT_DIRECTORY sim)

function(add_runtime target kind major)
  add_library(${target} ${kind} runtime.c)
  target_compile_definitions(${target} PUBLIC RUNTIME=${major})
  target_include_directories(${target} PUBLIC .. ${PROJECT_SOURCE_DIR}/src
                                              ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${target} PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

function(add_program name runtime)
  add_executable(gpus_${name} main.c devices.c memory.c)
  set_target_properties(gpus_${name} PROPERTIES OUTPUT_NAME ${name} SKIP_BUILD_RPATH ON)
  target_link_libraries(gpus_${name} PRIVATE ${ARGN} ${runtime} sim_cuda sim_nvml)
endfunction()

foreach(major 12 13)
  add_runtime(sim_runtime_${major} SHARED ${major})
  target_link_options(sim_runtime_${major} PRIVATE LINKER:--default-symver)
  set_target_properties(sim_runtime_${major} PROPERTIES OUTPUT_NAME cudart SUFFIX .so.${major}
                                                        LIBRARY_OUTPUT_DIRECTORY sim)
  add_program(shared_${major} sim_runtime_${major})
endforeach()
set(wrapping -Xlinker @${front_ends}/lib/ferry-gpus.options -L${front_ends}/lib -lferry-gpus-linked)
add_runtime(sim_runtime_static STATIC 13)
add_program(static sim_runtime_static)
add_program(wrapped sim_runtime_static "-Xlinker @${front_ends}/lib/ferry-gpus.options"
            ferry_gpus_linked)

add_nvcc_program(kernels_shared ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu -cudart shared)
add_nvcc_program(kernels_static ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu)
add_nvcc_program(kernels_wrapped ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu ${wrapping})
if(TARGET tests_gpus_kernels_wrapped)
  add_dependencies(tests_gpus_kernels_wrapped ferry_gpus_linked)
endif()

if(SIM_CUDA_HEADERS)
  add_library(gpus_abi_check OBJECT abi_check.c)
  target_include_directories(gpus_abi_check SYSTEM PRIVATE ${SIM_CUDA_HEADERS})
  target_include_directories(gpus_abi_check PRIVATE ${PROJECT_SOURCE_DIR}/include
                                                    ${PROJECT_SOURCE_DIR}/src)
endif()

# A sanitized layer could not be preloaded into the shell's tools.
if(NOT FERRY_SANITIZE)
  foreach(backend host sim gpu)
    add_test(NAME ${backend}.gpus
             COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${PROJECT_BINARY_DIR} ${backend})
    set_tests_properties(${backend}.gpus PROPERTIES LABELS ${backend} SKIP_RETURN_CODE 77
                         TIMEOUT 400 ENVIRONMENT NVCC=${FERRY_NVCC})
  endforeach()
endif()
