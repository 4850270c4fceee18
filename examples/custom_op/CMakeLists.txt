cmake_minimum_required(VERSION 3.24)
project(custom_op LANGUAGES CXX)

find_package(tf2onnx_cpp 0.1 REQUIRED)
add_executable(custom_op main.cc)
target_link_libraries(custom_op PRIVATE tf2onnx_cpp::tf2onnx_cpp)
