find_package(flatbuffers CONFIG REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/tflite_generated.h ${generated}/tflite_bfbs_generated.h
  COMMAND flatbuffers::flatc --cpp --scoped-enums --gen-name-strings --bfbs-gen-embed -o ${generated}
          ${PROJECT_SOURCE_DIR}/proto/tflite.fbs
  DEPENDS ${PROJECT_SOURCE_DIR}/proto/tflite.fbs
  VERBATIM)
target_sources(${layer} PRIVATE ${generated}/tflite_generated.h ${generated}/tflite_bfbs_generated.h)
set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/model.cc APPEND PROPERTY COMPILE_OPTIONS -isystem${generated})
# Its headers alone, as the packages have no FlatBuffers library for another processor.
target_include_directories(${layer} SYSTEM PRIVATE
                           $<TARGET_PROPERTY:flatbuffers::flatbuffers,INTERFACE_INCLUDE_DIRECTORIES>)
set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/custom_ops.cc ${CMAKE_CURRENT_LIST_DIR}/model.cc APPEND PROPERTY
             COMPILE_DEFINITIONS FLATBUFFERS_LOCALE_INDEPENDENT=0)
optimize_files(quantization.cc)
