# A relocatable tarball and a Debian package. tools/package builds them.

set(CPACK_GENERATOR TXZ DEB)
set(CPACK_PACKAGE_NAME tf2onnx-cpp)
set(CPACK_PACKAGE_CONTACT "The tf2onnx-cpp maintainers")
set(CPACK_PACKAGE_DESCRIPTION "A command and a C++ library that need neither Python nor TensorFlow.")
set(CPACK_PACKAGE_FILE_NAME tf2onnx-cpp-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
# The command and the library are mostly the same code, which xz notices only with its largest window, in one block.
set(CPACK_THREADS 1)
set(CPACK_ARCHIVE_COMPRESSION_LEVEL 9)
set(CPACK_DEBIAN_COMPRESSION_LEVEL 9)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(debian_x86_64 amd64)
set(debian_aarch64 arm64)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${debian_${CMAKE_SYSTEM_PROCESSOR}})
# The version of the C library in packaging/compiler-*.yml.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28)")
include(CPack)
