find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

# One module for each instruction set. Within one binary the linker would merge Eigen's templates
# across flags, and older processors would crash.
set(flags_avx2 -mavx2 -mfma)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512vl -mavx512bw)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  set(default_isas baseline avx2 avx512)
else()
  set(default_isas baseline)
endif()
set(FASTLOGIT_ISAS "${default_isas}" CACHE STRING "Instruction sets to build")
option(FASTLOGIT_STRICT "Make compiler warnings errors" OFF)

foreach(isa IN LISTS FASTLOGIT_ISAS)
  pybind11_add_module(_core_${isa} NO_EXTRAS module.cpp)
  target_link_libraries(_core_${isa} PRIVATE fastlogit::fastlogit)
  target_compile_options(_core_${isa} PRIVATE ${flags_${isa}} -fno-math-errno)
  target_compile_definitions(_core_${isa} PRIVATE
    FASTLOGIT_MODULE=_core_${isa}
    FASTLOGIT_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
  if(FASTLOGIT_STRICT)
    # GCC 12 sees uninitialised values in its own AVX-512 headers.
    target_compile_options(_core_${isa} PRIVATE -Wall -Wextra -Wpedantic -Werror
      $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  endif()
  install(TARGETS _core_${isa} DESTINATION fastlogit/backends)
endforeach()
