# One program for each NAME_fuzzer.cc. With TF2ONNX_FUZZ it is linked to libFuzzer, and otherwise to a main that only
# replays files. Either way, the test Fuzz.NAME runs it on corpus/NAME.

add_library(fuzz_support STATIC EXCLUDE_FROM_ALL fuzz_support.cc)
target_link_libraries(fuzz_support PUBLIC t2o_driver)
use_precompiled_header(fuzz_support)
if(TF2ONNX_FUZZ)
  target_link_options(fuzz_support INTERFACE -fsanitize=fuzzer)
  # Unlike GCC, Clang gains from having these precompiled.
  target_precompile_headers(t2o_support PRIVATE <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h>
                            <absl/strings/str_format.h>)
else()
  target_sources(fuzz_support PRIVATE replay_main.cc)
endif()

add_custom_target(fuzzers)
add_dependencies(unit_tests fuzzers)
file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.cc)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM fuzzer)
  string(REGEX REPLACE "_fuzzer$" "" name ${fuzzer})
  add_executable(${fuzzer} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${fuzzer} PRIVATE fuzz_support)
  add_dependencies(fuzzers ${fuzzer})
  add_test(NAME Fuzz.${name} COMMAND ${fuzzer} -runs=0 ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
  set_tests_properties(Fuzz.${name} PROPERTIES TIMEOUT 300)
endforeach()

if(TF2ONNX_FUZZ)
  target_sources(conversion_fuzzer PRIVATE graph_mutator.cc)
endif()
