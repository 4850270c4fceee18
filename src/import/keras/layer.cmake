target_include_directories(${layer} SYSTEM PRIVATE ${TF2ONNX_HDF5_INCLUDE_DIR})
load_in_file(hdf5 hdf5_file.cc)
