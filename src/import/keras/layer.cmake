# Only its headers: hdf5_file.cc loads the library when it meets an HDF5 file.
find_path(HDF5_HEADERS hdf5.h PATH_SUFFIXES hdf5/serial REQUIRED)
find_library(HDF5_SHARED_LIBRARY NAMES hdf5 hdf5_serial REQUIRED)
target_include_directories(${layer} SYSTEM PRIVATE ${HDF5_HEADERS})
set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/hdf5_file.cc APPEND PROPERTY COMPILE_DEFINITIONS
             TF2ONNX_HDF5_PATH="${HDF5_SHARED_LIBRARY}")
set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/hdf5_file.cc PROPERTY SKIP_PRECOMPILE_HEADERS ON)
