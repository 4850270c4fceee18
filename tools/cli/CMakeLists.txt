file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(tf2onnx-cpp ${sources})
target_link_libraries(tf2onnx-cpp PRIVATE t2o_driver CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(tf2onnx-cpp PRIVATE TF2ONNX_VERSION="${PROJECT_VERSION}")
