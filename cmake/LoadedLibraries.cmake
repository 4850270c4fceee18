# Libraries that the converter opens only when a model needs them, and so is compiled with only the headers of.

find_package(LibArchive REQUIRED)
find_path(TF2ONNX_HDF5_INCLUDE_DIR hdf5.h PATH_SUFFIXES hdf5/serial REQUIRED)
find_path(TF2ONNX_SNAPPY_INCLUDE_DIR snappy-c.h REQUIRED)
find_path(TF2ONNX_UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)

set(libarchive_name libarchive.so.13)
set(hdf5_name libhdf5.so.320)
set(snappy_name libsnappy.so.1)
set(utf8proc_name libutf8proc.so.3)
if(TF2ONNX_PACKAGE_FOR)
  include(SmallLibarchive)
  set(libarchive_name lib${small_libarchive}.so)
  set(libarchive_file $<TARGET_FILE:${small_libarchive}>)
  file(GLOB hdf5_file ${hdf5_environment}/tables.libs/libhdf5-*)
  set(snappy_file ${libraries_environment}/lib/${snappy_name})
  set(utf8proc_file ${libraries_environment}/lib/${utf8proc_name})
else()
  find_library(TF2ONNX_HDF5_LIBRARY NAMES hdf5 hdf5_serial REQUIRED)
  find_library(TF2ONNX_SNAPPY_LIBRARY snappy REQUIRED)
  find_library(TF2ONNX_UTF8PROC_LIBRARY utf8proc REQUIRED)
  set(libarchive_file ${LibArchive_LIBRARIES})
  set(hdf5_file ${TF2ONNX_HDF5_LIBRARY})
  set(snappy_file ${TF2ONNX_SNAPPY_LIBRARY})
  set(utf8proc_file ${TF2ONNX_UTF8PROC_LIBRARY})
endif()

# Tells a file of the calling folder where to look for `library`, as TF2ONNX_LIBRARY_CANDIDATES. A package has no path
# of the machine that built it.
function(load_in_file library file)
  set(candidates "\"${${library}_name}\"")
  if(NOT TF2ONNX_PACKAGE_FOR)
    string(APPEND candidates ",\"${${library}_file}\"")
  endif()
  set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/${file} PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                              COMPILE_DEFINITIONS TF2ONNX_LIBRARY_CANDIDATES=${candidates})
endfunction()
