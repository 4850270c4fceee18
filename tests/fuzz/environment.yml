# Clang with libFuzzer and the sanitizers, for tools/fuzz. The libraries come from the build environment.
name: tf2onnx-cpp-fuzz
channels:
  - conda-forge
dependencies:
  - clangxx=22.1
  - compiler-rt=22.1
  - llvm-tools=22.1
  - mold=2
