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

# plenum_combine(<result> <file> <source>...): a file that includes the sources. If it ends in .cu,
# nvcc compiles them for the device.
function(plenum_combine result file)
  list(TRANSFORM ARGN REPLACE ".+" "#include \"${CMAKE_CURRENT_SOURCE_DIR}/\\0\"\n")
  string(JOIN "" text ${ARGN})
  file(CONFIGURE OUTPUT combined/${file} CONTENT "${text}")
  set(${result} ${CMAKE_CURRENT_BINARY_DIR}/combined/${file} PARENT_SCOPE)
endfunction()

add_library(test_main STATIC support/main.cpp support/processes.cpp)
set_source_files_properties(support/main.cpp PROPERTIES COMPILE_OPTIONS "-O0;-fno-sanitize=undefined")
target_link_libraries(test_main PUBLIC plenum_strict Catch2::Catch2)
target_include_directories(test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

add_library(host_rig STATIC support/rig.cpp support/trial.cpp)
target_link_libraries(host_rig PUBLIC test_main)
set(spaces host)
set(host_extension cpp)
if(PLENUM_WITH_CUDA)
  plenum_combine(rig rig.cu support/rig.cu support/trial.cpp)
  add_library(device_rig STATIC ${rig})
  target_link_libraries(device_rig PUBLIC test_main)
  target_compile_options(device_rig PUBLIC $<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda>)
  target_include_directories(host_rig SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  list(APPEND spaces device)
  set(device_extension cu)
endif()

# A filter that matches no case must fail.
set(none_ran NoTests)
if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  set(none_ran UnmatchedTestSpec)
endif()

# plenum_add_tests(<space> <program> <source>...): a test for each source, and one more for its
# cases that are too huge for a sanitizer. They share a program, which compiles the headers once.
function(plenum_add_tests space program)
  set(target ${space}_${program})
  plenum_combine(combined ${target}.${${space}_extension} ${ARGN})
  plenum_add_program(${target} ${target} ${combined})
  target_link_libraries(${target} PRIVATE ${space}_rig)
  foreach(source IN LISTS ARGN)
    cmake_path(REMOVE_EXTENSION source OUTPUT_VARIABLE name)
    cmake_path(GET source STEM tag)
    set(select ${target} ${combined} --filenames-as-tags --warn ${none_ran})
    plenum_test_program(${space}/${name} ${select} "[#${tag}]~[.]")
    file(STRINGS ${source} huge_cases REGEX "\\.huge")
    if(huge_cases)
      plenum_test_program(${space}/${name}_huge ${select} "[#${tag}][.huge]")
    endif()
  endforeach()
endfunction()

plenum_add_tests(host algorithm algorithm/lane.cpp algorithm/schedule.cpp algorithm/tuning.cpp
                 communicator/topology.cpp)
plenum_add_tests(host basics bootstrap/local_rendezvous.cpp communicator/host_rank.cpp core/error.cpp
                 memory/buffer_traits.cpp op/operation.cpp transport/concepts.cpp)
plenum_add_tests(host sockets bootstrap/address.cpp bootstrap/socket_rendezvous.cpp transport/tcp.cpp)

# These run on host memory and on device memory.
foreach(space IN LISTS spaces)
  plenum_add_tests(${space} calls collective/all_reduce_huge.cpp collective/all_reduce_order.cpp
                   collective/all_reduce_shapes.cpp collective/barrier.cpp communicator/buffer.cpp
                   communicator/group.cpp communicator/health.cpp communicator/local.cpp)
  plenum_add_tests(${space} short_integers collective/all_reduce_int8.cpp collective/all_reduce_int16.cpp)
  plenum_add_tests(${space} long_integers collective/all_reduce_int32.cpp collective/all_reduce_int64.cpp)
  plenum_add_tests(${space} floats collective/all_reduce_floats.cpp collective/all_reduce_user_types.cpp)
  plenum_add_tests(${space} conformance transport/conformance.cpp)
  if(PLENUM_WITH_CUDA)
    plenum_add_tests(${space} small_floats collective/all_reduce_float8.cpp
                     collective/all_reduce_float16.cpp)
  endif()
endforeach()

if(PLENUM_WITH_CUDA)
  plenum_add_tests(device basics communicator/device_graphs.cu communicator/device_launches.cu
                   communicator/stream_port.cu memory/device_memory.cu op/cccl_functors.cu)
  plenum_test_program(device/launch_blocking device_basics .cu [.blocking])
  set_property(TEST device/launch_blocking APPEND PROPERTY ENVIRONMENT CUDA_LAUNCH_BLOCKING=1)
endif()

if(PLENUM_BUILD_EXAMPLES)
  set(launch ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/bootstrap/launchers.py)
  foreach(launcher open_mpi mpich torchrun made_up ipv6 namespaces)
    add_test(NAME host/launcher/${launcher}
             COMMAND ${launch} ${launcher} $<TARGET_FILE:example_host_all_reduce>)
    set_tests_properties(host/launcher/${launcher} PROPERTIES LABELS host SKIP_RETURN_CODE 77)
  endforeach()
  if(PLENUM_WITH_CUDA)
    foreach(launcher open_mpi torchrun)
      add_test(NAME device/launcher/${launcher}
               COMMAND with_gpu ${launch} ${launcher} $<TARGET_FILE:example_device_all_reduce>)
      set_tests_properties(device/launcher/${launcher}
                           PROPERTIES LABELS device RESOURCE_LOCK gpu SKIP_RETURN_CODE 77)
    endforeach()
  endif()
endif()

if(PLENUM_BUILD_BENCHMARKS)
  add_test(NAME benchmarks/sweep
           COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/benchmarks/sweep_test.py
                   ${PROJECT_BINARY_DIR}/benchmarks)
endif()

if(PLENUM_TEST_BUILDS)
  include(builds.cmake)
endif()
