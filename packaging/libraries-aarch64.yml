# The binaries that the aarch64 packages take code from. tools/env creates it, for glibc 2.28.
name: tf2onnx-cpp-libraries-aarch64
channels:
  - conda-forge
dependencies:
  - libarchive=3.8.5
  - libutf8proc=2.11.3
  - snappy=1.2.2
  - zlib=1.3
