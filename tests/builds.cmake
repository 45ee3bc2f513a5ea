# Tests of how plenum compiles, installs and links.

set(include_dir ${PROJECT_SOURCE_DIR}/include)
set(host_compile ${CMAKE_CXX_COMPILER} -std=c++20 -I${include_dir})
set(device_compile ${CMAKE_CUDA_COMPILER} -std=c++20 -I${include_dir})

function(plenum_add_script_test name script)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS build COST 60 SKIP_RETURN_CODE 77)
endfunction()

# Every header compiles alone. The .hpp ones do so without CUDA.
file(GLOB_RECURSE headers RELATIVE ${include_dir} CONFIGURE_DEPENDS ${include_dir}/*)
list(FILTER headers EXCLUDE REGEX "/mpi(_channel)?\\.")  # their test includes them first
list(FILTER headers EXCLUDE REGEX "nccl\\.(cuh|h)$|instantiate\\.cuh")  # so do the library, and examples
list(FILTER headers EXCLUDE REGEX "(/core|/plenum|/plan)\\.(hpp|cuh)$|/channel\\.cuh")  # these only include others
# One that another of its kind includes before all else has been compiled alone with that.
foreach(header IN LISTS headers)
  file(STRINGS ${include_dir}/${header} first REGEX "^#(include|define|if)" LIMIT_COUNT 1)
  cmake_path(GET header EXTENSION kind)
  if(first MATCHES "^#include <(plenum/.*${kind})>")
    list(REMOVE_ITEM headers ${CMAKE_MATCH_1})
  endif()
endforeach()
foreach(space IN LISTS spaces)
  add_library(${space}_headers_alone OBJECT)
  target_link_libraries(${space}_headers_alone PRIVATE plenum_strict)
endforeach()
# These would take half of the time. The examples are built without.
target_precompile_headers(host_headers_alone PRIVATE <algorithm> <atomic> <chrono> <functional> <memory>)
if(PLENUM_WITH_CUDA)
  set_target_properties(device_headers_alone PROPERTIES CUDA_PTX_COMPILATION ON)
endif()
foreach(header IN LISTS headers)
  if(header MATCHES "\\.hpp$")
    set(space host)
  elseif(PLENUM_WITH_CUDA)
    set(space device)
  else()
    continue()
  endif()
  set(source alone/${header}.${${space}_extension})
  file(CONFIGURE OUTPUT ${source} CONTENT "#define PLENUM_INSTANTIATE_IF(...) false\n#include <${header}>\n")
  target_sources(${space}_headers_alone PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${source})
endforeach()

plenum_add_script_test(compile_fail/host compile_fail/check.py
                       ${CMAKE_CURRENT_SOURCE_DIR}/compile_fail/host.cpp ${host_compile})
if(PLENUM_WITH_CUDA)
  plenum_add_script_test(compile_fail/device compile_fail/check.py
                         ${CMAKE_CURRENT_SOURCE_DIR}/compile_fail/device.cu
                         ${device_compile} --extended-lambda -ptx -o /dev/null)
  plenum_add_script_test(detail/device/kernels/memory_order detail/device/kernels/memory_order.py ${device_compile})
endif()

find_program(clang_compiler NAMES clang++-22 clang++)
set(compilers ${CMAKE_CXX_COMPILER} ${CMAKE_CUDA_COMPILER} ${clang_compiler})
list(FILTER compilers EXCLUDE REGEX NOTFOUND)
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
