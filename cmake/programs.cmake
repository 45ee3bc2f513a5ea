# What plenum's own examples, tests and benchmarks share. None of it reaches a user's build.

option(PLENUM_WITH_CUDA "Build the device programs too" ON)
option(PLENUM_WARNINGS_AS_ERRORS "Fail on any warning" OFF)

if(PLENUM_WITH_CUDA)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
endif()

add_library(plenum_strict INTERFACE)
target_link_libraries(plenum_strict INTERFACE plenum::plenum)
target_compile_options(plenum_strict INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wpedantic -Wconversion -Wsign-conversion -Wshadow>
  $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra>)
if(PLENUM_WARNINGS_AS_ERRORS)
  target_compile_options(plenum_strict INTERFACE
    $<$<COMPILE_LANGUAGE:CXX>:-Werror>
    $<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
endif()

# plenum_add_program(<target> <file name> <source>...)
function(plenum_add_program target name)
  add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE plenum_strict)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name})
endfunction()
