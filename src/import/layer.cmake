find_package(ZLIB REQUIRED)

set(proto_folder ${PROJECT_SOURCE_DIR}/proto)
set(descriptors ${PROJECT_BINARY_DIR}/generated/tensorflow_descriptors)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${descriptors}.inc
  BYPRODUCTS ${descriptors}.bin
  COMMAND protobuf::protoc -I${proto_folder} --include_imports --descriptor_set_out=${descriptors}.bin tensorflow.proto
  COMMAND ${CMAKE_COMMAND} -DINPUT=${descriptors}.bin -DOUTPUT=${descriptors}.inc -P ${proto_folder}/Embed.cmake
  DEPENDS ${proto_folder}/tensorflow.proto ${proto_folder}/Embed.cmake
  VERBATIM)
target_sources(${layer} PRIVATE ${descriptors}.inc)
set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/text_proto.cc APPEND PROPERTY INCLUDE_DIRECTORIES
             ${PROJECT_BINARY_DIR}/generated)
link_for_files(${layer} protobuf::libprotobuf text_proto.cc)

target_link_libraries(${layer} PRIVATE absl::crc32c ZLIB::ZLIB nlohmann_json::nlohmann_json)
optimize_files(checksum.cc graph_proto.cc wire.cc)

target_include_directories(${layer} SYSTEM PRIVATE ${TF2ONNX_SNAPPY_INCLUDE_DIR})
load_in_file(snappy table.cc)
