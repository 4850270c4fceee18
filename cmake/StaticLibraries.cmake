# Builds Abseil, protobuf and libonnx from source, under the target names that their packages would define.
# conda-forge has them only as some 60 shared libraries, and loading those is half of a small conversion.

# Before the environment's headers, which are patched for its own binaries.
set(google ${TF2ONNX_LIBRARY_SOURCES}/grpcio_tools/third_party)
set(onnx_source ${TF2ONNX_LIBRARY_SOURCES}/onnx)
set(onnx_generated ${PROJECT_BINARY_DIR}/generated/libonnx)
include_directories(${onnx_source} ${onnx_generated} ${google}/abseil-cpp ${google}/protobuf/src
                    ${google}/protobuf/third_party/utf8_range)
if(TF2ONNX_PACKAGE_FOR)
  include_directories(SYSTEM ${build_environment}/include)
endif()
add_compile_options(-w -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections)

function(add_source_library name)
  cmake_parse_arguments(PARSE_ARGV 1 the "" "EXCEPT" "FILES;AS")
  file(GLOB_RECURSE sources ${the_FILES})
  list(FILTER sources EXCLUDE REGEX "(${the_EXCEPT})[^/]*$")
  add_library(${name} STATIC ${sources})
  foreach(alias IN LISTS the_AS)
    add_library(${alias} ALIAS ${name})
  endforeach()
endfunction()

set(folders base container crc debugging hash log numeric profiling status strings synchronization time)
list(TRANSFORM folders REPLACE "(.+)" "${google}/abseil-cpp/absl/\\1/*.cc")
add_source_library(abseil FILES ${folders}
  EXCEPT "test|benchmark|fuzz|mock|matchers|print_hash_of|/flags|/hashtable\\.|profile_builder|_win"
  AS absl::cleanup absl::crc32c absl::flat_hash_map absl::flat_hash_set absl::hash absl::str_format absl::strings
     absl::time)
target_link_libraries(abseil PUBLIC Threads::Threads)

add_source_library(utf8_range FILES ${google}/protobuf/third_party/utf8_range/utf8_range.c EXCEPT test
  AS utf8_range::utf8_validity)
set_source_files_properties(${google}/protobuf/third_party/utf8_range/utf8_range.c PROPERTIES LANGUAGE CXX)

add_source_library(protobuf FILES ${google}/protobuf/src/google/protobuf/*.cc
  EXCEPT "test|benchmark|gzip|/(compiler|json|util|testing)/.*|/(api|duration|empty|field_mask|source_context|struct|timestamp|type|wrappers)\\.pb"
  AS protobuf::libprotobuf)
target_link_libraries(protobuf PUBLIC abseil utf8_range)

# The environment's, which is of the same release.
find_program(TF2ONNX_PROTOC protoc REQUIRED)
add_executable(protobuf::protoc IMPORTED)
set_target_properties(protobuf::protoc PROPERTIES IMPORTED_LOCATION ${TF2ONNX_PROTOC})

set(messages onnx/onnx-ml onnx/onnx-data onnx/onnx-operators-ml)
list(TRANSFORM messages APPEND .proto OUTPUT_VARIABLE protos)
list(TRANSFORM messages REPLACE "(.+)" "${onnx_generated}/\\1.pb.cc" OUTPUT_VARIABLE generated)
if(NOT EXISTS ${onnx_generated})
  file(MAKE_DIRECTORY ${onnx_generated})
  execute_process(COMMAND ${TF2ONNX_PROTOC} --cpp_out=${onnx_generated} ${protos} WORKING_DIRECTORY ${onnx_source}
                  COMMAND_ERROR_IS_FATAL ANY)
endif()
add_source_library(onnx FILES ${onnx_source}/onnx/*.cc
  EXCEPT "cpp2py|/test/.*" AS ONNX::onnx ONNX::onnx_proto)
target_sources(onnx PRIVATE ${generated})
target_include_directories(onnx PUBLIC ${onnx_source})
target_compile_definitions(onnx PUBLIC ONNX_ML=1 ONNX_NAMESPACE=onnx ONNX_USE_LITE_PROTO=1 __ONNX_NO_DOC_STRINGS)
# Most of it describes schemas, and runs once or never.
target_compile_options(onnx PRIVATE -Os)
target_link_libraries(onnx PUBLIC protobuf)
