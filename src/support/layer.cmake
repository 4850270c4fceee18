# Protobuf brings it.
link_for_files(${layer} utf8_range::utf8_validity text.cc)
target_link_libraries(${layer} PRIVATE ${CMAKE_DL_LIBS})

target_include_directories(${layer} SYSTEM PUBLIC ${LibArchive_INCLUDE_DIRS} ${TF2ONNX_UTF8PROC_INCLUDE_DIR})
load_in_file(libarchive libarchive.cc)
load_in_file(utf8proc utf8proc.cc)
