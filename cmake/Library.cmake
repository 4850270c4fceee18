# libtf2onnx_cpp: the layers behind include/'s interface, which is all that it exports.

set(api ${PROJECT_SOURCE_DIR}/src/driver/api.cc)
set_source_files_properties(${api} PROPERTIES COMPILE_DEFINITIONS TF2ONNX_VERSION="${PROJECT_VERSION}"
                                              SKIP_PRECOMPILE_HEADERS ON)
add_library(tf2onnx_cpp SHARED ${api})
add_library(tf2onnx_cpp::tf2onnx_cpp ALIAS tf2onnx_cpp)
target_link_libraries(tf2onnx_cpp PRIVATE t2o_driver)
target_include_directories(tf2onnx_cpp PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(tf2onnx_cpp INTERFACE cxx_std_17)
target_link_options(tf2onnx_cpp PRIVATE LINKER:--exclude-libs,ALL)
# A minor release may add fields to the options, so it keeps source compatibility only.
set_target_properties(tf2onnx_cpp PROPERTIES VERSION ${PROJECT_VERSION}
                                             SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
