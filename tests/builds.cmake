# Tests of how plenum compiles, installs and links.

set(include_dir ${PROJECT_SOURCE_DIR}/include)
set(host_compile ${CMAKE_CXX_COMPILER} -std=c++20 -I${include_dir})
set(device_compile ${CMAKE_CUDA_COMPILER} -std=c++20 -I${include_dir})

function(plenum_add_script_test name script)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS build COST 60 SKIP_RETURN_CODE 77)
endfunction()

# Every public header compiles alone. The .hpp ones do so without CUDA.
file(GLOB_RECURSE headers RELATIVE ${include_dir} CONFIGURE_DEPENDS ${include_dir}/*)
list(FILTER headers EXCLUDE REGEX "/detail/|/nccl/|\\.ipp$")
list(FILTER headers EXCLUDE REGEX "/mpi\\.")  # their test includes them first
list(FILTER headers EXCLUDE REGEX "/(nccl|instantiate)\\.cuh$|/implementation\\.hpp$")  # so do the libraries, and examples
list(FILTER headers EXCLUDE REGEX "(/core|/plenum|/plan|/implementation)\\.(hpp|cuh)$|/channel\\.cuh")  # these only include others

# plenum_compile_alone(<target> <library> <header>...)
function(plenum_compile_alone target library)
  add_library(${target} OBJECT)
  target_link_libraries(${target} PRIVATE ${library})
  if(ARGN MATCHES "\\.cuh$")
    set_target_properties(${target} PROPERTIES CUDA_PTX_COMPILATION ON)
  endif()
  foreach(header IN LISTS ARGN)
    string(REGEX REPLACE "hpp$" cpp source ${target}/${header})
    string(REGEX REPLACE "cuh$" cu source ${source})
    file(CONFIGURE OUTPUT ${source} CONTENT "#define PLENUM_INSTANTIATE_IF(...) false\n#include <${header}>\n")
    target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${source})
  endforeach()
endfunction()

set(device_headers ${headers})
list(FILTER headers INCLUDE REGEX "\\.hpp$")
list(FILTER device_headers INCLUDE REGEX "\\.cuh$")
plenum_compile_alone(host_headers_alone plenum_for_host ${headers})
if(PLENUM_WITH_CUDA)
  plenum_compile_alone(device_headers_alone plenum_for_device ${device_headers})
endif()

# With their .ipp files, the order of includes could matter for those that a program may begin with.
plenum_compile_alone(header_only_alone plenum_strict plenum/channel/channel.hpp plenum/plan/plan.hpp
                     plenum/plan/verify.hpp plenum/interop/any_communicator.hpp)

plenum_add_script_test(layers layers.py)
plenum_add_script_test(implementation implementation.py ${host_compile})
plenum_add_script_test(docs/links docs/links.py)
plenum_add_script_test(docs/reference docs/reference.py)
plenum_add_script_test(compile_fail/host compile_fail/check.py
                       ${CMAKE_CURRENT_SOURCE_DIR}/compile_fail/host.cpp ${host_compile}
                       -DPLENUM_SEPARATE_COMPILATION)
if(PLENUM_WITH_CUDA)
  plenum_add_script_test(compile_fail/device compile_fail/check.py
                         ${CMAKE_CURRENT_SOURCE_DIR}/compile_fail/device.cu
                         ${device_compile} -DPLENUM_SEPARATE_COMPILATION --extended-lambda -ptx -o /dev/null)
  plenum_add_script_test(detail/device/kernels/spills detail/device/kernels/spills.py
                         ${device_compile} -DPLENUM_SEPARATE_COMPILATION)
  plenum_add_script_test(detail/device/kernels/memory_order detail/device/kernels/memory_order.py
                         ${device_compile} -DPLENUM_SEPARATE_COMPILATION)
endif()

find_program(aarch64_compiler aarch64-linux-gnu-g++)
if(aarch64_compiler)
  find_path(BOOST_ROOT_DIR boost/version.hpp REQUIRED)
  add_test(NAME aarch64
           COMMAND ${aarch64_compiler} -std=c++20 -Wall -Wextra -Werror -c -o /dev/null -I${include_dir}
                   -idirafter ${BOOST_ROOT_DIR} ${PROJECT_SOURCE_DIR}/examples/host_all_reduce.cpp)
  set_tests_properties(aarch64 PROPERTIES LABELS build COST 60)
else()
  plenum_skip_test(aarch64 "there is no aarch64-linux-gnu-g++")
endif()

find_program(clang_compiler NAMES clang++-22 clang++)
find_program(default_clang clang++)
set(compilers ${CMAKE_CXX_COMPILER} ${CMAKE_CUDA_COMPILER} ${clang_compiler} ${default_clang})
list(FILTER compilers EXCLUDE REGEX NOTFOUND)
list(REMOVE_DUPLICATES compilers)
plenum_add_script_test(detail/enqueue/type_identity detail/enqueue/type_identity.py ${include_dir} ${compilers})

if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  set(their_nccl ${NCCL_INCLUDE_DIR} ${NCCL_LIBRARY} ${CUDAToolkit_INCLUDE_DIRS})
endif()
plenum_add_script_test(interop/nccl/abi interop/nccl/abi.py ${CMAKE_CXX_COMPILER}
                       $<TARGET_FILE:${nccl_definer}> ${their_nccl})

set(ways submodule fetch_content install archive bare)
if(PLENUM_WITH_CUDA)
  list(APPEND ways nccl)
endif()
foreach(way IN LISTS ways)
  plenum_add_script_test(package/${way} package/check.py ${way} ${CMAKE_COMMAND}
                         ${CMAKE_CXX_COMPILER} ${CMAKE_CUDA_COMPILER})
endforeach()

# Each `cpp` or `cuda` block of the manual is a whole program, which is built and run.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
foreach(page IN LISTS pages)
  cmake_path(GET page STEM stem)
  file(READ ${page} text)
  set(number 0)
  while(text MATCHES "```(cpp|cuda)\n([^`]*)```(.*)")
    math(EXPR number "${number} + 1")
    set(language ${CMAKE_MATCH_1})
    set(code "${CMAKE_MATCH_2}")
    set(text "${CMAKE_MATCH_3}")
    if(language STREQUAL cpp OR PLENUM_WITH_CUDA)
      string(REPLACE cuda cu extension ${language})
      set(name ${stem}_${number})
      set(source ${CMAKE_CURRENT_BINARY_DIR}/docs/${name}.${extension})
      file(CONFIGURE OUTPUT ${source} CONTENT "@code@" @ONLY)
      plenum_add_program(docs_${name} docs_${name} ${source})
      plenum_test_program(docs/${name} docs_${name} ${source})
    endif()
  endwhile()
endforeach()
