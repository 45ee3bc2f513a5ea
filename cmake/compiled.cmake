# The targets for separate compilation: plenum::compiled for host communicators, and
# plenum::compiled_cuda for both kinds. They are built with the user's own flags, and only if linked.

function(plenum_add_compiled name extension header)
  set(source ${CMAKE_BINARY_DIR}/plenum_${name}.${extension})
  file(CONFIGURE OUTPUT ${source} CONTENT "#include <plenum/${header}>\n")
  add_library(plenum_${name} STATIC EXCLUDE_FROM_ALL ${source})
  add_library(plenum::${name} ALIAS plenum_${name})
  set_target_properties(plenum_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(plenum_${name} PUBLIC ${ARGN})
endfunction()

# A project may enable CUDA after it has added plenum, so this also runs at the end of its top folder.
function(plenum_add_compiled_cuda)
  if(CMAKE_CUDA_COMPILER_LOADED AND NOT TARGET plenum_compiled_cuda)
    plenum_add_compiled(compiled_cuda cu detail/init/device_implementation.cuh plenum_compiled)
  endif()
endfunction()

if(NOT TARGET plenum_compiled)
  plenum_add_compiled(compiled cpp implementation.hpp plenum::plenum)
  target_compile_definitions(plenum_compiled PUBLIC PLENUM_SEPARATE_COMPILATION)
  cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR} CALL plenum_add_compiled_cuda)
endif()
plenum_add_compiled_cuda()
