option(PLENUM_TEST_BUILDS "Also test how plenum compiles, installs and links" ON)

option(PLENUM_FEW_TEST_PROGRAMS "Build the tests as few large files, which suits few cores" OFF)
set(PLENUM_TEST_OPTIMISATION -O2 CACHE STRING "How the host tests are optimised")

set(PLENUM_TEST_PLANS "$ENV{PLENUM_TEST_PLANS}" CACHE PATH "A folder with MSCCL++ plans to run and verify")

find_package(Catch2 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# Runs its arguments if there is a GPU, and otherwise reports a skip.
if(PLENUM_WITH_CUDA)
  plenum_add_program(with_gpu with_gpu support/with_gpu.cpp)
  target_link_libraries(with_gpu PRIVATE CUDA::cudart_static)
endif()

# plenum_test_program(<test> <target> <source> <argument>...): a .cu source makes it a device test.
# The command in `launch`, if there is one, starts the program.
function(plenum_test_program test target source)
  set(command ${launch} $<TARGET_FILE:${target}> ${ARGN})
  if(source MATCHES "\\.cu$")
    if(PLENUM_PTX_ONLY)
      set(command sh -c "echo 'skipped: compiled to PTX only' && exit 77")
    endif()
    add_test(NAME ${test} COMMAND with_gpu ${command})
    # Ranks on one GPU need a hardware queue each.
    set_tests_properties(${test} PROPERTIES LABELS device RESOURCE_LOCK gpu
                                            ENVIRONMENT CUDA_DEVICE_MAX_CONNECTIONS=32)
  else()
    add_test(NAME ${test} COMMAND ${command})
    set_tests_properties(${test} PROPERTIES LABELS host)
  endif()
  set_tests_properties(${test} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()

# plenum_test_under_mps(<test> <target> <argument>...): <test>_mps, a device test whose processes run
# their kernels side by side, as they would on a GPU each.
function(plenum_test_under_mps test target)
  # A client of MPS has 2 hardware queues, and some jobs of these tests have more ranks in a process.
  if(test MATCHES "conformance|faults|property|typed_jobs|/op/|experts|one_sided")
    list(PREPEND launch env CUDA_DEVICE_MAX_CONNECTIONS=8)
  endif()
  list(PREPEND launch ${CMAKE_CURRENT_SOURCE_DIR}/support/with_mps)
  plenum_test_program(${test}_mps ${target} .cu ${ARGN})
endfunction()

function(plenum_skip_test test reason)
  add_test(NAME ${test} COMMAND sh -c "echo 'skipped: ${reason}' && exit 77")
  set_tests_properties(${test} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# plenum_combine(<result> <file> <source>...): a file that includes the sources. If it ends in .cu,
# nvcc compiles them for the device.
function(plenum_combine result file)
  list(TRANSFORM ARGN REPLACE ".+" "#include \"${CMAKE_CURRENT_SOURCE_DIR}/\\0\"\n")
  string(JOIN "" text ${ARGN})
  file(CONFIGURE OUTPUT combined/${file} CONTENT "${text}")
  set(${result} ${CMAKE_CURRENT_BINARY_DIR}/combined/${file} PARENT_SCOPE)
endfunction()

add_library(test_main STATIC support/main.cpp)
set_source_files_properties(support/main.cpp PROPERTIES COMPILE_OPTIONS "-O0;-fno-sanitize=all")
target_link_libraries(test_main PUBLIC plenum_strict Catch2::Catch2)
target_include_directories(test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

target_compile_options(plenum_compiled PRIVATE ${PLENUM_TEST_OPTIMISATION})
add_library(test_processes STATIC support/processes.cpp)
target_link_libraries(test_processes PUBLIC test_main plenum_for_host)

add_library(host_rig STATIC support/rig.cpp support/trial.cpp)
target_link_libraries(host_rig PUBLIC test_processes)
target_compile_options(host_rig PUBLIC ${PLENUM_TEST_OPTIMISATION})
set(spaces host)
set(host_extension cpp)
if(PLENUM_WITH_CUDA)
  plenum_combine(rig rig.cu support/rig.cu support/trial.cpp)
  add_library(device_rig STATIC ${rig})
  target_link_libraries(device_rig PUBLIC test_processes plenum_for_device)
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

# On the device, these sources also run under MPS.
set(mps_sources detail/device/enqueue.cu detail/device/registrations.cu interop/nccl/enqueue.cu
                transport/conformance.cpp communicator/faults.cpp collective/property.cpp
                collective/typed_jobs.cpp op/rms_norm.cpp op/scaled.cpp experts/exchange.cpp
                interop/nccl/one_sided.cpp)

# Cases tagged [ucx] run once more over UCX, and those tagged [.ucx] only over that. Under a sanitizer
# there is time only for the latter.
set(ucx_tag "\\[\\.?ucx\\]")
set(with_ucx ${CMAKE_CURRENT_SOURCE_DIR}/support/with_ucx)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  # UCX's hooks on mmap would overwrite the sanitizer's.
  list(PREPEND with_ucx env UCX_MEM_EVENTS=n
       LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/support/ucx_leaks.txt)
  set(ucx_tag "\\[\\.ucx\\]")
endif()

# plenum_add_tests(<space> <family>/<program> <source>...): a test for each source, and one more for
# its cases that are too huge for a sanitizer, or that a system may forbid, or that run over UCX.
# They share a program, `added_program`, which compiles the headers once, or with
# PLENUM_FEW_TEST_PROGRAMS their family does.
function(plenum_add_tests space program)
  cmake_path(GET program PARENT_PATH family)
  cmake_path(GET program FILENAME program)
  if(PLENUM_FEW_TEST_PROGRAMS)
    set(program ${family})
  endif()
  set(target ${space}_${program})
  set(added_program ${target} PARENT_SCOPE)
  set(file ${target}.${${space}_extension})
  if(NOT TARGET ${target})
    plenum_add_program(${target} ${target} ${CMAKE_CURRENT_BINARY_DIR}/combined/${file})
    target_link_libraries(${target} PRIVATE ${space}_rig)
    set_property(DIRECTORY APPEND PROPERTY test_programs ${file})
  endif()
  set_property(TARGET ${target} APPEND PROPERTY test_files ${ARGN})
  foreach(source IN LISTS ARGN)
    cmake_path(REMOVE_EXTENSION source OUTPUT_VARIABLE name)
    cmake_path(GET source STEM tag)
    set(select ${target} ${file} --filenames-as-tags --warn ${none_ran})
    plenum_test_program(${space}/${name} ${select} "[#${tag}]~[.]")
    set_property(TEST ${space}/${name} APPEND PROPERTY LABELS ${family} ${program})
    if(space STREQUAL device AND source IN_LIST mps_sources)
      plenum_test_under_mps(${space}/${name} ${target} --filenames-as-tags --warn ${none_ran} "[#${tag}]~[.]")
    endif()
    file(STRINGS ${source} huge_cases REGEX "\\[\\.huge")
    if(huge_cases)
      plenum_test_program(${space}/${name}_huge ${select} "[#${tag}][.huge]")
    endif()
    file(STRINGS ${source} cases_apart REGEX "\\[\\.apart")
    if(cases_apart)
      plenum_test_program(${space}/${name}_apart ${select} "[#${tag}][.apart]")
    endif()
    file(STRINGS ${source} ucx_cases REGEX "${ucx_tag}")
    if(ucx_cases)
      set(launch ${with_ucx})
      plenum_test_program(${space}/${name}_ucx ${select} "[#${tag}][ucx]")
      set_property(TEST ${space}/${name}_ucx APPEND PROPERTY LABELS ${family})
      if(space STREQUAL device AND ucx_cases MATCHES gpu_direct)
        list(PREPEND launch env PLENUM_GPU_DIRECT=1)
        plenum_test_under_mps(${space}/${name}_gpu_direct ${target} --filenames-as-tags --warn ${none_ran}
                              "[#${tag}][gpu_direct]")
      endif()
      unset(launch)
    endif()
    file(STRINGS ${source} corpus_cases REGEX "\\[\\.corpus")
    if(corpus_cases AND PLENUM_TEST_PLANS)
      plenum_test_program(${space}/${name}_corpus ${select} "[#${tag}][.corpus]")
      set_property(TEST ${space}/${name}_corpus APPEND PROPERTY ENVIRONMENT PLENUM_TEST_PLANS=${PLENUM_TEST_PLANS})
    elseif(corpus_cases)
      plenum_skip_test(${space}/${name}_corpus "PLENUM_TEST_PLANS names no folder")
    endif()
    file(STRINGS ${source} blocking_cases REGEX "\\[\\.blocking")
    if(blocking_cases)
      plenum_test_program(${space}/${name}_blocking ${select} "[#${tag}][.blocking]")
      set_property(TEST ${space}/${name}_blocking APPEND PROPERTY ENVIRONMENT CUDA_LAUNCH_BLOCKING=1)
    endif()
  endforeach()
endfunction()

# The family `ranks` is about how ranks work together. `values` is about what they compute, or has no
# ranks at all, and so has nothing for ThreadSanitizer to find.
plenum_add_tests(host values/algorithm detail/net/algorithms/schedule.cpp detail/topology/tuning.cpp
                 detail/control/agreement.cpp detail/device/launch_plan.cpp detail/topology/gpu_choice.cpp
                 detail/topology/gpu_topology.cpp detail/topology/tuning_file.cpp)
plenum_add_tests(host values/machines detail/device/link_load.cpp detail/topology/gpu_links.cpp
                 detail/topology/pci_location.cpp detail/util/numa.cpp support/virtual_gpus/pointer_rule.cpp)
plenum_add_tests(host values/basics interop/mpi_device_support.cpp memory/buffer_traits.cpp detail/util/call_site.cpp
                 detail/util/host_copy.cpp detail/util/range_index.cpp detail/util/spare_nodes.cpp op/operation.cpp
                 detail/enqueue/sign.cpp)
plenum_add_tests(host ranks/protocol detail/protocol/stripe.cpp detail/protocol/fifo.cpp detail/protocol/ring.cpp
                 detail/control/timeout_hold.cpp)
plenum_add_tests(host ranks/basics detail/bootstrap/local_rendezvous.cpp detail/host/engine.cpp core/error.cpp
                 communicator/request.cpp detail/util/lease_lock.cpp transport/concepts.cpp)
plenum_add_tests(host ranks/sockets detail/net/algorithms/between_islands.cpp detail/socket/address.cpp detail/bootstrap/named_job.cpp
                 detail/bootstrap/socket_rendezvous.cpp detail/util/fork.cpp transport/p2p.cpp transport/tcp.cpp)
plenum_add_tests(host ranks/sockets core/options.cpp detail/socket/openssl.cpp detail/socket/tls_session.cpp
                 detail/socket/tls_stream.cpp communicator/encrypted_jobs.cpp detail/topology/describe.cpp)
# It counts the files in /dev/shm, where MPS and MPI keep theirs during other tests.
set_property(TEST host/detail/bootstrap/socket_rendezvous_huge PROPERTY RUN_SERIAL ON)
plenum_add_tests(host ranks/messages collective/resize.cpp detail/host/message_engine.cpp
                 detail/host/message_engine_leaving.cpp detail/host/message_protocol.cpp
                 detail/shm/host_barrier.cpp)
plenum_add_tests(host ranks/network detail/net/network.cpp transport/ucx.cpp detail/net/proxy.cpp
                 detail/net/collective_proxy.cpp detail/net/message_proxy.cpp)
plenum_add_tests(host ranks/launch detail/socket/interface.cpp detail/bootstrap/network_choice.cpp
                 detail/bootstrap/invitation.cpp detail/bootstrap/launched_job.cpp detail/bootstrap/pmi.cpp)
plenum_add_tests(host ranks/watch detail/socket/listener.cpp detail/control/monitor.cpp
                 detail/host/cma.cpp detail/shm/registrar.cpp detail/trace/logger.cpp detail/trace/timeline.cpp transport/failing.cpp)

plenum_add_tests(host ranks/faults communicator/grow.cpp communicator/outages.cpp)
plenum_add_tests(host values/plan_files plan/detail/parse/reader.cpp plan/verify.cpp)

# These run on host memory and on device memory.
foreach(space IN LISTS spaces)
  plenum_add_tests(${space} values/shapes collective/all_reduce_huge.cpp collective/all_reduce_order.cpp
                   collective/all_reduce_shapes.cpp)
  plenum_add_tests(${space} ranks/calls collective/barrier.cpp communicator/buffer.cpp
                   communicator/group.cpp detail/fault/error_state.cpp communicator/create.cpp)
  plenum_add_tests(${space} values/short_integers collective/all_reduce_int8.cpp collective/all_reduce_int16.cpp)
  plenum_add_tests(${space} values/long_integers collective/all_reduce_int32.cpp collective/all_reduce_int64.cpp)
  plenum_add_tests(${space} values/floats collective/all_reduce_floats.cpp collective/all_reduce_user_types.cpp)
  set(floats_program ${added_program})
  plenum_add_tests(${space} ranks/conformance collective/own_collective.cpp collective/typed_jobs.cpp communicator/split.cpp
                   transport/conformance.cpp)
  plenum_add_tests(${space} ranks/faults communicator/faults.cpp communicator/shrink.cpp)
  plenum_add_tests(${space} ranks/property collective/property.cpp)
  set(property_program ${added_program})
  plenum_add_tests(${space} ranks/moves collective/send_recv.cpp collective/shapes.cpp
                   detail/enqueue/temporaries.cpp detail/util/readable.cpp)
  plenum_add_tests(${space} values/hooks collective/hooks.cpp collective/range.cpp)
  plenum_add_tests(${space} ranks/inference op/rms_norm.cpp op/scaled.cpp)
  set(inference_program ${added_program})
  plenum_add_tests(${space} ranks/experts experts/exchange.cpp)
  set(experts_program ${added_program})
  plenum_add_tests(${space} ranks/interop interop/any_communicator.cpp)
  plenum_add_tests(${space} ranks/channels channel/channel.cpp)
  plenum_add_tests(${space} ranks/plans plan/execute.cpp)
  if(PLENUM_WITH_CUDA)
    plenum_add_tests(${space} values/small_floats collective/all_reduce_float8.cpp
                     collective/all_reduce_float16.cpp)
  endif()
endforeach()

if(PLENUM_WITH_CUDA)
  find_program(compute_sanitizer compute-sanitizer HINTS ${CUDAToolkit_BIN_DIR})
  if(compute_sanitizer)
    set(launch ${compute_sanitizer} --error-exitcode 1)
    plenum_test_program(device/memcheck ${floats_program} .cu --warn ${none_ran} "many ranks*")
    unset(launch)
  else()
    plenum_skip_test(device/memcheck "there is no compute-sanitizer")
  endif()

  plenum_add_tests(device ranks/moves collective/all_to_all_v.cu detail/enqueue/fusion.cu
                   detail/device/message_batches.cu)
  plenum_add_tests(device ranks/channels channel/block_all_reduce.cu)
  plenum_add_tests(device enqueue/enqueue detail/device/enqueue.cu)
  plenum_add_tests(device ranks/registrations detail/device/registrations.cu)
  # Its kernels differ from those of the rigs.
  plenum_add_program(device_traced device_traced HEADER_ONLY detail/device/kernel_timeline.cu)
  target_link_libraries(device_traced PRIVATE test_main)
  plenum_test_program(device/detail/device/kernel_timeline device_traced .cu)
  plenum_add_tests(device ranks/basics detail/device/graphs.cu detail/device/launches.cu
                   detail/device/stream_order.cu memory/device_memory.cu op/cccl_functors.cu detail/device/kernels/tile_scheduler.cu
                   detail/device/kernels/copy.cu)
  include(virtual_gpus.cmake)
endif()

set(nccl_tests interop/nccl/calls.cpp interop/nccl/lifetime.cpp interop/nccl/overlap.cpp
               interop/nccl/queries.cpp interop/nccl/one_sided.cpp)
plenum_add_tests(host ranks/interop ${nccl_tests} interop/nccl/encryption.cpp interop/nccl/network.cpp
                 interop/nccl/settings.cpp)
set(nccl_definer ${added_program})
if(PLENUM_BUILD_NCCL AND PLENUM_WITH_CUDA)
  plenum_add_tests(device ranks/nccl ${nccl_tests} interop/nccl/sweep.cu)
  target_link_libraries(${added_program} PRIVATE plenum::nccl)
  plenum_add_tests(device ranks/nccl_enqueue interop/nccl/enqueue.cu)
  target_link_libraries(${added_program} PRIVATE plenum::nccl)
  set(launch ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/interop/nccl/pytorch.py)
  plenum_test_program(device/interop/nccl/pytorch plenum_nccl .cu)
  plenum_test_under_mps(device/interop/nccl/pytorch plenum_nccl)
  unset(launch)
  if(NOT PLENUM_PTX_ONLY)
    set(nccl_definer plenum_nccl)
  endif()
endif()

get_property(files DIRECTORY PROPERTY test_programs)
foreach(file IN LISTS files)
  cmake_path(GET file STEM target)
  get_target_property(sources ${target} test_files)
  plenum_combine(combined ${file} ${sources})
endforeach()

# Relacy has a heap and threads of its own, which sanitizers do not understand.
find_path(RELACY_INCLUDE_DIR relacy/relacy.hpp)
if(RELACY_INCLUDE_DIR AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  plenum_add_program(weak_memory weak_memory detail/protocol/weak_memory.cpp)
  target_include_directories(weak_memory PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_include_directories(weak_memory SYSTEM PRIVATE ${RELACY_INCLUDE_DIR})
  plenum_test_program(host/detail/protocol/weak_memory weak_memory .cpp)
else()
  plenum_skip_test(host/detail/protocol/weak_memory "there is no Relacy, or there is a sanitizer")
endif()

find_path(UCX_INCLUDE_DIR ucp/api/ucp.h)
if(UCX_INCLUDE_DIR)
  add_test(NAME transport/detail/ucx_abi
           COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -I${PROJECT_SOURCE_DIR}/include
                   -idirafter ${UCX_INCLUDE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/transport/detail/ucx_abi.cpp)
  set_property(TEST transport/detail/ucx_abi PROPERTY LABELS build)
else()
  plenum_skip_test(transport/detail/ucx_abi "there are no headers of UCX")
endif()

function(plenum_test_launcher space launcher)
  set(launch ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/detail/bootstrap/launchers.py ${launcher})
  plenum_test_program(${space}/launcher/${launcher} example_${space}_all_reduce .${${space}_extension})
endfunction()

function(plenum_test_cluster case target)
  set(launch ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/detail/bootstrap/cluster.py ${case})
  plenum_test_program(host/cluster/${case} ${target} .cpp)
endfunction()

if(PLENUM_BUILD_EXAMPLES)
  foreach(launcher open_mpi mpich torchrun made_up other_launchers keys ipv6 namespaces)
    plenum_test_launcher(host ${launcher})
  endforeach()
  foreach(case variables one_host)
    plenum_test_cluster(${case} example_host_all_reduce)
  endforeach()
  set(launch ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/detail/socket/capture.py)
  plenum_test_program(host/detail/socket/capture example_host_all_reduce .cpp)
  unset(launch)
  add_test(NAME examples/verify_plan
           COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/examples/verify_plan.py
                   $<TARGET_FILE:example_verify_plan>)
  if(PLENUM_WITH_CUDA)
    plenum_test_launcher(device open_mpi)
    plenum_test_launcher(device torchrun)
  endif()
endif()

# plenum_test_mpi(<space> <MPI> <its pkg-config name> <flag for its mpirun>...): at each thread level.
function(plenum_test_mpi space mpi package)
  set(target ${space}_${mpi})
  find_package(PkgConfig QUIET)
  find_program(${mpi}_launcher mpirun.${mpi})
  if(PkgConfig_FOUND AND ${mpi}_launcher)
    pkg_check_modules(${target} QUIET IMPORTED_TARGET ${package})
  endif()
  if(${target}_FOUND)
    plenum_combine(source ${target}.${${space}_extension} interop/mpi.cpp)
    plenum_add_program(${target} ${target} ${source})
    target_link_libraries(${target} PRIVATE ${space}_rig PkgConfig::${target})
    target_compile_definitions(${target} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
    set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  endif()
  set(launch ${${mpi}_launcher} ${ARGN} -n 4)
  foreach(level multiple funneled)
    set(test ${space}/interop/${mpi}_${level})
    if(${target}_FOUND)
      plenum_test_program(${test} ${target} ${source} --warn ${none_ran} "[${level}]")
      # Two of Open MPI's launchers race to make one folder.
      set_property(TEST ${test} APPEND PROPERTY RESOURCE_LOCK ${mpi})
    else()
      plenum_skip_test(${test} "there is no ${mpi}")
    endif()
  endforeach()
endfunction()

# MPIs are not built for the sanitizers.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  foreach(space IN LISTS spaces)
    plenum_test_mpi(${space} openmpi ompi-c --oversubscribe --allow-run-as-root --mca plm isolated
                    --mca btl self,vader)
  endforeach()
  plenum_test_mpi(host mpich mpich)
  foreach(mpi openmpi mpich)
    if(host_${mpi}_FOUND)
      plenum_add_program(beside_${mpi} beside_${mpi} detail/bootstrap/beside_mpi.cpp)
      target_link_libraries(beside_${mpi} PRIVATE PkgConfig::host_${mpi})
      target_compile_definitions(beside_${mpi} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
      target_compile_options(beside_${mpi} PRIVATE -O0)
      plenum_test_cluster(${mpi} beside_${mpi})
    else()
      plenum_skip_test(host/cluster/${mpi} "there is no ${mpi}")
    endif()
  endforeach()
endif()

# Without a launcher this example has a single stage, which sends nothing.
if(PLENUM_BUILD_EXAMPLES AND PLENUM_WITH_CUDA)
  if(openmpi_launcher)
    set(launch ${openmpi_launcher} --oversubscribe --allow-run-as-root --mca plm isolated -n 4)
    plenum_test_program(examples/pipeline_stages example_pipeline .cu)
    plenum_test_under_mps(examples/pipeline_stages example_pipeline)
    set_property(TEST examples/pipeline_stages examples/pipeline_stages_mps APPEND PROPERTY RESOURCE_LOCK openmpi)
    unset(launch)
  else()
    plenum_skip_test(examples/pipeline_stages "there is no openmpi")
  endif()
endif()

if(PLENUM_BUILD_BENCHMARKS)
  add_test(NAME benchmarks/sweep
           COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/benchmarks/sweep_test.py
                   ${PROJECT_BINARY_DIR}/benchmarks)
  set_property(TEST benchmarks/sweep PROPERTY RESOURCE_LOCK openmpi)
endif()

if(PLENUM_TEST_BUILDS)
  include(builds.cmake)
endif()
