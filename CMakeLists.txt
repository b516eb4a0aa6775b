cmake_minimum_required(VERSION 3.20)
project(fastlogit LANGUAGES CXX)

find_package(Threads REQUIRED)
find_package(Eigen3 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix cmeel.prefix/share/eigen3/cmake)

add_library(fastlogit INTERFACE)
add_library(fastlogit::fastlogit ALIAS fastlogit)
target_include_directories(fastlogit INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>
  $<INSTALL_INTERFACE:fastlogit/include>)
target_compile_features(fastlogit INTERFACE cxx_std_17)
target_link_libraries(fastlogit INTERFACE Eigen3::Eigen Threads::Threads)

if(SKBUILD AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  add_subdirectory(cpp/bindings)
  install(DIRECTORY cpp/include DESTINATION fastlogit)
  install(TARGETS fastlogit EXPORT fastlogitTargets)
  install(EXPORT fastlogitTargets NAMESPACE fastlogit:: DESTINATION fastlogit/cmake)
  install(FILES cpp/fastlogitConfig.cmake DESTINATION fastlogit/cmake)
endif()
