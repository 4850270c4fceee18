# The compiler of the aarch64 packages, with the oldest C library that they run on. tools/env creates it.
name: tf2onnx-cpp-compiler-aarch64
channels:
  - conda-forge
dependencies:
  - gxx_impl_linux-aarch64=15.2
  - sysroot_linux-aarch64=2.28
