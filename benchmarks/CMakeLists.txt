# A worker for each contender. A peer whose library is missing is left out, and the sweep says so.

plenum_add_program(benchmark_host host host.cpp)
plenum_add_program(benchmark_host_floor host_floor host_floor.cpp)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX)
if(MPI_FOUND)
  plenum_add_program(benchmark_mpi mpi mpi.cpp)
  target_link_libraries(benchmark_mpi PRIVATE MPI::MPI_CXX)
endif()

if(PLENUM_WITH_CUDA)
  plenum_add_program(benchmark_device device device.cu)
  plenum_add_program(benchmark_device_floor device_floor device_floor.cu)

  set(nccl_hints $ENV{NCCL_HOME} ${CUDAToolkit_LIBRARY_ROOT} ${CUDAToolkit_BIN_DIR}/..)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${nccl_hints} PATH_SUFFIXES include)
  find_library(NCCL_LIBRARY nccl HINTS ${nccl_hints} PATH_SUFFIXES lib lib64)
  if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
    plenum_add_program(benchmark_nccl nccl nccl.cu)
    target_include_directories(benchmark_nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
    target_link_libraries(benchmark_nccl PRIVATE ${NCCL_LIBRARY})
  endif()
endif()
