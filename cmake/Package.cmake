# A relocatable tarball and a Debian package. tools/package builds them.

set(CPACK_GENERATOR TXZ DEB)
set(CPACK_PACKAGE_NAME tf2onnx-cpp)
set(CPACK_PACKAGE_CONTACT "The tf2onnx-cpp maintainers")
set(CPACK_PACKAGE_DESCRIPTION "A command and a C++ library that need neither Python nor TensorFlow.")
set(CPACK_PACKAGE_FILE_NAME tf2onnx-cpp-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_THREADS 0)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
# The version of the C library in environment.yml's compiler.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.34)")
include(CPack)
