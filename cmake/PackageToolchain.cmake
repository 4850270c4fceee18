# Selects all that the packages for the processor TF2ONNX_PACKAGE_FOR are made of. Must come before project().
# Programs that run during the build, and headers, are those of the pinned environment.

if(TF2ONNX_PACKAGE_FOR STREQUAL "native")
  cmake_host_system_information(RESULT TF2ONNX_PACKAGE_FOR QUERY OS_PLATFORM)
endif()
if(NOT TF2ONNX_PACKAGE_FOR MATCHES "^(x86_64|aarch64)$")
  message(FATAL_ERROR "There are packages for x86_64 and aarch64, but not for ${TF2ONNX_PACKAGE_FOR}")
endif()
get_environment(sources TF2ONNX_LIBRARY_SOURCES)
get_environment(compiler-${TF2ONNX_PACKAGE_FOR} compiler_environment)
get_environment(libraries-${TF2ONNX_PACKAGE_FOR} libraries_environment)
get_environment(hdf5-${TF2ONNX_PACKAGE_FOR} hdf5_environment)
set(ZLIB_LIBRARY ${libraries_environment}/lib/libz.a)

set(triple ${TF2ONNX_PACKAGE_FOR}-conda-linux-gnu)
set(CMAKE_CXX_COMPILER ${compiler_environment}/bin/${triple}-g++ CACHE FILEPATH "C++ compiler")
cmake_host_system_information(RESULT host QUERY OS_PLATFORM)
if(NOT TF2ONNX_PACKAGE_FOR STREQUAL host)
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR ${TF2ONNX_PACKAGE_FOR})
  # The command writes its own man page.
  find_program(TF2ONNX_QEMU qemu-${TF2ONNX_PACKAGE_FOR})
  if(NOT TF2ONNX_QEMU)
    message(FATAL_ERROR "Packages for another processor need qemu-${TF2ONNX_PACKAGE_FOR}, from Debian's qemu-user")
  endif()
  set(CMAKE_CROSSCOMPILING_EMULATOR ${TF2ONNX_QEMU} -L ${compiler_environment}/${triple}/sysroot)
endif()
