cmake_minimum_required(VERSION 3.25)
project(plenum VERSION 0.2.0 LANGUAGES CXX
        DESCRIPTION "Typed collective operations for GPU and host memory")

option(PLENUM_INSTALL "Install plenum's headers and CMake package" ${PROJECT_IS_TOP_LEVEL})
option(PLENUM_BUILD_NCCL "Build libnccl.so.2, with which programs for NCCL run on plenum" OFF)
option(PLENUM_BUILD_EXAMPLES "Build plenum's examples" OFF)
option(PLENUM_BUILD_TESTS "Build plenum's tests" OFF)
option(PLENUM_BUILD_BENCHMARKS "Build plenum's benchmarks" OFF)

find_package(Threads REQUIRED)
# Only the transports that leave a process need it.
find_package(Boost 1.74 CONFIG QUIET GLOBAL)
# Only plans need this.
find_package(nlohmann_json 3.11 CONFIG QUIET GLOBAL)

add_library(plenum INTERFACE)
add_library(plenum::plenum ALIAS plenum)
target_include_directories(plenum INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(plenum INTERFACE Threads::Threads ${CMAKE_DL_LIBS} $<TARGET_NAME_IF_EXISTS:Boost::headers>
                      $<TARGET_NAME_IF_EXISTS:nlohmann_json::nlohmann_json>)
target_compile_features(plenum INTERFACE cxx_std_20)

# That feature does not reach CUDA files, and CMake 3.25 does not know cuda_std_20.
set(plenum_standard_suffices $<VERSION_GREATER_EQUAL:$<TARGET_PROPERTY:CUDA_STANDARD>,20>)
target_compile_options(plenum INTERFACE
  $<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<NOT:${plenum_standard_suffices}>>:-std=c++20>)

include(cmake/compiled.cmake)

if(PLENUM_INSTALL)
  include(cmake/install.cmake)
endif()

if(PLENUM_BUILD_EXAMPLES OR PLENUM_BUILD_TESTS OR PLENUM_BUILD_BENCHMARKS)
  include(cmake/programs.cmake)
endif()
if(PLENUM_BUILD_NCCL)
  include(cmake/nccl.cmake)
endif()
if(PLENUM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(PLENUM_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(PLENUM_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
