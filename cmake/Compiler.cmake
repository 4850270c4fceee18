set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # ccache caches users of a precompiled header only with this sloppiness.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE_PROGRAM})
endif()

# Folded constants must not depend on whether the machine has fused multiply-add.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
# The readers were written and fuzzed where char is signed.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  add_compile_options(-fsigned-char)
endif()
# Model files are untrusted: an index out of range stops the program instead of reading other memory.
add_compile_definitions(_GLIBCXX_ASSERTIONS)
if(TF2ONNX_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # With these, GCC cannot compare a function's address with null at compile time, as abseil's hash tables do.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute>)
  add_link_options(-fsanitize=address,undefined)
  # Otherwise abseil's hash tables change their layout, and no longer match its prebuilt library.
  add_compile_definitions(NDEBUG_SANITIZER)
endif()

# Abseil's packages list some 90 libraries, and loading one takes 0.1 ms.
add_link_options(LINKER:--as-needed)

# -O3 is much slower to compile, so only code that touches every weight or node gets it (see its layer.cmake).
# The rest gets -O2 for the packages, which are seldom built.
add_compile_options($<$<CONFIG:Release>:$<IF:$<BOOL:${TF2ONNX_LIBRARY_SOURCES}>,-O2,-O1>>)

if(TF2ONNX_FUZZ)
  add_compile_options(-O1 -fsanitize=fuzzer-no-link -gline-tables-only)
endif()
