# The compiler, libraries and C++ linters. tools/env creates it.
name: tf2onnx-cpp
channels:
  - conda-forge
dependencies:
  - cxx-compiler=2.0.0
  - gxx=15.3
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - clang-tools=22.1
  - libonnx=1.22.0
  - libprotobuf=7.35.1
  - libabseil=20260526.0
  - cli11=2.7.2
  - libutf8proc=2.11.3
  - gtest=1.17.0
  - gmock=1.17.0
  - flatbuffers=25.12.19
  - nlohmann_json=3.12.0
  - snappy=1.2.2
  - libarchive=3.8.9
  - zlib=1.3
  - hdf5=2.2.0
  - onnxruntime-cpp=1.24.2=*cpu*
