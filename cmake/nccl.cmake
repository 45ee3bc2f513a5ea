# libnccl.so.2 and nccl.h, in a folder of their own that serves as NCCL_HOME. No search path holds
# it, so it takes the place of NVIDIA's library only when it is asked to.

enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED)

set(plenum_nccl_home ${PROJECT_BINARY_DIR}/nccl)
set(plenum_nccl_exports ${CMAKE_CURRENT_LIST_DIR}/nccl.map)
configure_file(include/plenum/interop/nccl/include/nccl.h ${plenum_nccl_home}/include/nccl.h COPYONLY)
file(CONFIGURE OUTPUT nccl.cu CONTENT "#include <plenum/interop/nccl.cuh>\n")

if(PLENUM_PTX_ONLY)
  plenum_add_program(plenum_nccl nccl HEADER_ONLY ${PROJECT_BINARY_DIR}/nccl.cu)
else()
  add_library(plenum_nccl SHARED ${PROJECT_BINARY_DIR}/nccl.cu)
  set_target_properties(plenum_nccl PROPERTIES
    OUTPUT_NAME nccl EXPORT_NAME nccl SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY ${plenum_nccl_home}/lib
    CUDA_RUNTIME_LIBRARY Static LINK_DEPENDS ${plenum_nccl_exports})
  target_link_libraries(plenum_nccl PRIVATE plenum::plenum)
  target_compile_options(plenum_nccl PRIVATE --split-compile=0 --threads=0)
  # Its threads may outlive a dlclose.
  target_link_options(plenum_nccl PRIVATE LINKER:--version-script=${plenum_nccl_exports} LINKER:-z,nodelete)

  if(PLENUM_INSTALL)
    set(plenum_nccl_prefix ${CMAKE_INSTALL_LIBDIR}/plenum/nccl)
    install(TARGETS plenum_nccl EXPORT plenum-nccl LIBRARY DESTINATION ${plenum_nccl_prefix}/lib
            INCLUDES DESTINATION ${plenum_nccl_prefix}/include)
    install(DIRECTORY ${plenum_nccl_home}/include DESTINATION ${plenum_nccl_prefix})
    install(EXPORT plenum-nccl NAMESPACE plenum:: DESTINATION ${plenum_package_dir})
  endif()
endif()

target_include_directories(plenum_nccl INTERFACE $<BUILD_INTERFACE:${plenum_nccl_home}/include>)
target_link_libraries(plenum_nccl INTERFACE CUDA::toolkit)
add_library(plenum::nccl ALIAS plenum_nccl)
