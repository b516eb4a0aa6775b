cmake_minimum_required(VERSION 3.20)
project(core_tests LANGUAGES CXX)

add_subdirectory(../.. fastlogit)
add_executable(core_tests main.cpp)
target_link_libraries(core_tests PRIVATE fastlogit::fastlogit)
