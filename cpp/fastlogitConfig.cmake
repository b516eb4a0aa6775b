include(CMakeFindDependencyMacro)
find_dependency(Threads)
# A system Eigen, or the cmeel-eigen package in the same Python environment.
find_dependency(Eigen3 CONFIG HINTS "${CMAKE_CURRENT_LIST_DIR}/../../cmeel.prefix")
include("${CMAKE_CURRENT_LIST_DIR}/fastlogitTargets.cmake")
