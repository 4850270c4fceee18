# The compiler of the x86_64 packages, with the oldest C library that they run on. tools/env creates it.
name: tf2onnx-cpp-compiler-x86_64
channels:
  - conda-forge
dependencies:
  - gxx_impl_linux-64=15.3
  - sysroot_linux-64=2.28
