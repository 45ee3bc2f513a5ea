include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_package(Boost 1.74 CONFIG QUIET)
find_package(nlohmann_json 3.11 CONFIG QUIET)

include(${CMAKE_CURRENT_LIST_DIR}/plenum-targets.cmake)
