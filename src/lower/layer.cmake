# Linkers drop static registrars that nothing refers to, so the calls are generated from the names of the files.
file(GLOB families CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/ops/*.cc)
set(declarations "")
set(calls "")
foreach(family IN LISTS families)
  cmake_path(GET family STEM stem)
  string(REPLACE "_" ";" words ${stem})
  set(function Register)
  foreach(word IN LISTS words)
    string(SUBSTRING ${word} 0 1 initial)
    string(SUBSTRING ${word} 1 -1 rest)
    string(TOUPPER ${initial} initial)
    string(APPEND function ${initial}${rest})
  endforeach()
  string(APPEND declarations "void ${function}Ops(Registry& registry);\n")
  string(APPEND calls "  ${function}Ops(registry);\n")
endforeach()
file(CONFIGURE OUTPUT generated/register_ops.cc CONTENT [[
namespace tf2onnx {
class Registry;
@declarations@
void RegisterBuiltinOps(Registry& registry) {
@calls@}
}
]] @ONLY)
target_sources(${layer} PRIVATE ${PROJECT_BINARY_DIR}/generated/register_ops.cc)
