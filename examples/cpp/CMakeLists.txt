cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES CXX)

# Give either -DFASTLOGIT_SOURCE=<a clone> or -Dfastlogit_DIR=<fastlogit.get_cmake_dir()>.
if(FASTLOGIT_SOURCE)
  add_subdirectory(${FASTLOGIT_SOURCE} fastlogit)
else()
  find_package(fastlogit CONFIG REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE fastlogit::fastlogit)
