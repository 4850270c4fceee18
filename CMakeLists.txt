cmake_minimum_required(VERSION 3.24)

option(TF2ONNX_PINNED_ENVIRONMENT "Build with the compiler and libraries that tools/env installs" OFF)
set(TF2ONNX_PACKAGE_FOR "" CACHE STRING "Build as the packages are built, for x86_64, aarch64 or native")
if(TF2ONNX_PINNED_ENVIRONMENT OR TF2ONNX_PACKAGE_FOR)
  include(cmake/PinnedEnvironment.cmake)
endif()

project(tf2onnx_cpp VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "Converts TensorFlow models to ONNX")

option(TF2ONNX_BUILD_TESTS "Build the unit tests" ${PROJECT_IS_TOP_LEVEL})
option(TF2ONNX_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TF2ONNX_FUZZ "Link the fuzz targets to libFuzzer, which needs Clang" OFF)
if(NOT TF2ONNX_PACKAGE_FOR)
  set(TF2ONNX_LIBRARY_SOURCES "" CACHE PATH "The folder of `tools/env sources`, to link those libraries statically")
endif()

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Compiler)
include(Layers)

find_package(Threads REQUIRED)
if(TF2ONNX_LIBRARY_SOURCES)
  include(StaticLibraries)
else()
  find_package(absl CONFIG REQUIRED)
  find_package(Protobuf CONFIG REQUIRED)
  find_package(ONNX CONFIG REQUIRED)
endif()
include(LoadedLibraries)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

# Each folder of src/ may include only those before it.
add_layers(support tensor ir schema eval infer builder rewrite tf import lower optimize quantize legalize runtimes
           export freeze driver)

# The last layer is a program.
add_subdirectory(src/cli)
list(APPEND TF2ONNX_LAYERS cli)
include(Library)
include(Install)
if(TF2ONNX_PACKAGE_FOR)
  include(Package)
endif()

if(TF2ONNX_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(tests/fuzz)
  add_test(NAME Library.InstallsAndBuildsTheExample
           COMMAND ${CMAKE_COMMAND} -DBUILD_DIR=${PROJECT_BINARY_DIR} -DCOMPILER=${CMAKE_CXX_COMPILER}
                   -DGENERATOR=${CMAKE_GENERATOR} -DMAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DSANITIZE=${TF2ONNX_SANITIZE}
                   -P ${PROJECT_SOURCE_DIR}/tests/consumer.cmake)
  add_dependencies(unit_tests tf2onnx_cpp tf2onnx-cpp)
endif()
