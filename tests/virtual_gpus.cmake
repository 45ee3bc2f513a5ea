# Device tests on machines with eight virtual GPUs.

plenum_add_program(device_several_gpus device_several_gpus detail/device/several_gpus.cu)
target_link_libraries(device_several_gpus PRIVATE device_rig)

add_library(virtual_nvml MODULE support/virtual_gpus/nvml.cpp)
target_link_libraries(virtual_nvml PRIVATE plenum_strict)
target_include_directories(virtual_nvml PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})

# Every program of the device's rig can run on them.
set(runtime ${CMAKE_CURRENT_SOURCE_DIR}/support/virtual_gpus/runtime.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${runtime})
file(READ ${runtime} text)
string(REGEX MATCHALL "\nWRAP\\(cuda[A-Za-z0-9]+" wrapped "${text}")
list(TRANSFORM wrapped REPLACE "\nWRAP\\(" LINKER:--wrap=)
target_sources(device_rig PRIVATE ${runtime})
target_include_directories(device_rig SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_options(device_rig INTERFACE ${wrapped})

# plenum_test_on(<machine> <test> <target> <filter>): on virtual GPUs, one rank's first launch would
# wait for the kernels of all, so kernels are loaded at the start.
function(plenum_test_on machine test target filter)
  list(PREPEND launch env PLENUM_TEST_MACHINE=${machine} PLENUM_NVML_LIBRARY=$<TARGET_FILE:virtual_nvml>
       CUDA_MODULE_LOADING=EAGER)
  set(arguments --filenames-as-tags --warn ${none_ran} ${filter})
  if(test STREQUAL eight_threads)
    plenum_test_program(device/${machine}/${test} ${target} .cu ${arguments})
  else()
    list(PREPEND launch env CUDA_DEVICE_MAX_CONNECTIONS=8)
    plenum_test_under_mps(device/${machine}/${test} ${target} ${arguments})
  endif()
endfunction()

foreach(machine nvswitch pcie no_peer_access hidden)
  plenum_test_on(${machine} calls device_several_gpus "[calls]")
  plenum_test_on(${machine} property ${property_program} "[#property]~[.]")
  if(NOT machine STREQUAL hidden)
    plenum_test_on(${machine} rules device_several_gpus "[rules]")
    plenum_test_on(${machine} eight_threads device_several_gpus "[eight]")
  endif()
endforeach()

# On PCIe a large norm follows the ring protocol.
plenum_test_on(pcie inference ${inference_program} "[#rms_norm],[#scaled]")
plenum_test_on(nvswitch experts ${experts_program} "[#exchange]")

# plenum_test_fault(<fault> <message>): the rules must catch it.
function(plenum_test_fault fault message)
  set(launch env PLENUM_TEST_FAULT=${fault})
  plenum_test_on(nvswitch catches_${fault} device_several_gpus "[rules]")
  set_property(TEST device/nvswitch/catches_${fault}_mps PROPERTY PASS_REGULAR_EXPRESSION ${message})
endfunction()

plenum_test_fault(launch "a launch on the wrong device")
plenum_test_fault(event "an event on the wrong device")
plenum_test_fault(peer_access "a peer's pointer without access")
plenum_test_fault(current_device "a changed current device")
plenum_test_fault(context "a stray context")
