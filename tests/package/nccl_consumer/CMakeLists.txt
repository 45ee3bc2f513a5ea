cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(plenum QUIET COMPONENTS mpi)
if(plenum_FOUND)
  message(FATAL_ERROR "plenum claims a component that it lacks")
endif()

find_package(plenum REQUIRED COMPONENTS nccl)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE plenum::nccl)
