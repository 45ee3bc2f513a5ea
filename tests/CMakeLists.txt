option(PLENUM_TEST_BUILDS "Also test how plenum compiles, installs and links" ON)

find_package(Catch2 REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# Runs its arguments if there is a GPU, and otherwise reports a skip.
if(PLENUM_WITH_CUDA)
  plenum_add_program(with_gpu with_gpu support/with_gpu.cpp)
  target_link_libraries(with_gpu PRIVATE CUDA::cudart_static)
endif()

# plenum_test_program(<test> <target> <source> <argument>...): a .cu source makes it a device test.
function(plenum_test_program test target source)
  if(source MATCHES "\\.cu$")
    add_test(NAME ${test} COMMAND with_gpu $<TARGET_FILE:${target}> ${ARGN})
    # Ranks on one GPU need a hardware queue each.
    set_tests_properties(${test} PROPERTIES LABELS device RESOURCE_LOCK gpu
                                            ENVIRONMENT CUDA_DEVICE_MAX_CONNECTIONS=32)
  else()
    add_test(NAME ${test} COMMAND ${target} ${ARGN})
    set_tests_properties(${test} PROPERTIES LABELS host)
  endif()
  set_tests_properties(${test} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()

# Gives the path of a .cu file that stands for a .cpp one, which nvcc then compiles for the device.
function(plenum_device_twin result source)
  cmake_path(REPLACE_EXTENSION source .cu OUTPUT_VARIABLE twin)
  file(CONFIGURE OUTPUT twins/${twin} CONTENT "#include \"${CMAKE_CURRENT_SOURCE_DIR}/${source}\"\n")
  set(${result} ${CMAKE_CURRENT_BINARY_DIR}/twins/${twin} PARENT_SCOPE)
endfunction()

add_library(test_main STATIC support/main.cpp)
target_link_libraries(test_main PUBLIC plenum_strict Catch2::Catch2)
target_include_directories(test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

add_library(host_rig STATIC support/rig.cpp support/trial.cpp)
target_link_libraries(host_rig PUBLIC test_main)
if(PLENUM_WITH_CUDA)
  plenum_device_twin(trial support/trial.cpp)
  add_library(device_rig STATIC support/rig.cu ${trial})
  target_link_libraries(device_rig PUBLIC test_main)
  target_compile_options(device_rig PUBLIC $<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda>)
endif()

function(plenum_add_test space name source)
  string(MAKE_C_IDENTIFIER ${space}/${name} target)
  plenum_add_program(${target} ${target} ${source})
  target_link_libraries(${target} PRIVATE ${space}_rig)
  plenum_test_program(${space}/${name} ${target} ${source})
endfunction()

set(host_tests
    algorithm/lane
    algorithm/tuning
    bootstrap/local_rendezvous
    communicator/host_rank
    communicator/topology
    core/error
    memory/buffer_traits
    op/operation
    transport/concepts)
set(device_tests
    communicator/device_graphs
    communicator/device_launches
    communicator/stream_port
    memory/device_memory
    op/cccl_functors)
# One source, run on host memory and on device memory.
set(shared_tests
    collective/all_reduce_floats
    collective/all_reduce_huge
    collective/all_reduce_int8
    collective/all_reduce_int16
    collective/all_reduce_int32
    collective/all_reduce_int64
    collective/all_reduce_order
    collective/all_reduce_shapes
    collective/all_reduce_user_types
    collective/barrier
    communicator/buffer
    communicator/group
    communicator/health
    communicator/local)
if(PLENUM_WITH_CUDA)
  list(APPEND shared_tests collective/all_reduce_float8 collective/all_reduce_float16)
  target_include_directories(host_rig SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
endif()

foreach(name IN LISTS host_tests shared_tests)
  plenum_add_test(host ${name} ${name}.cpp)
endforeach()

if(PLENUM_WITH_CUDA)
  foreach(name IN LISTS device_tests)
    plenum_add_test(device ${name} ${name}.cu)
  endforeach()
  foreach(name IN LISTS shared_tests)
    plenum_device_twin(twin ${name}.cpp)
    plenum_add_test(device ${name} ${twin})
  endforeach()

  plenum_test_program(device/launch_blocking device_communicator_device_launches .cu [.blocking])
  set_property(TEST device/launch_blocking APPEND PROPERTY ENVIRONMENT CUDA_LAUNCH_BLOCKING=1)
endif()

if(PLENUM_BUILD_BENCHMARKS)
  add_test(NAME benchmarks/sweep
           COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/benchmarks/sweep_test.py
                   ${PROJECT_BINARY_DIR}/benchmarks)
endif()

if(PLENUM_TEST_BUILDS)
  include(builds.cmake)
endif()
