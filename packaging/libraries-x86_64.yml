# The binaries that the x86_64 packages take code from. tools/env creates it, for glibc 2.28.
name: tf2onnx-cpp-libraries-x86_64
channels:
  - conda-forge
dependencies:
  - libarchive=3.8.9
  - libutf8proc=2.11.3
  - snappy=1.2.2
  - zlib=1.3
