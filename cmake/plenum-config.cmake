include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_package(Boost 1.74 CONFIG QUIET)
find_package(nlohmann_json 3.11 CONFIG QUIET)

include(${CMAKE_CURRENT_LIST_DIR}/plenum-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/compiled.cmake)

# Only a project that asks for the NCCL library needs CUDA's toolkit.
foreach(plenum_component IN LISTS plenum_FIND_COMPONENTS)
  set(plenum_${plenum_component}_FOUND FALSE)
  if(plenum_component STREQUAL "nccl" AND EXISTS ${CMAKE_CURRENT_LIST_DIR}/plenum-nccl.cmake)
    find_dependency(CUDAToolkit)
    include(${CMAKE_CURRENT_LIST_DIR}/plenum-nccl.cmake)
    set(plenum_nccl_FOUND TRUE)
  elseif(plenum_FIND_REQUIRED_${plenum_component})
    set(plenum_FOUND FALSE)
    set(plenum_NOT_FOUND_MESSAGE "There is no component ${plenum_component}. The only one is nccl, \
if plenum was built with -DPLENUM_BUILD_NCCL=ON.")
  endif()
endforeach()
