# Selects the compiler and the libraries of environment.yml, as tools/build does. Must come before project().

function(get_environment name variable)
  # pip hides its own installation from build steps through these variables, and tools/env may need it.
  execute_process(COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH --unset=PYTHONNOUSERSITE
                          ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../tools/env ${name}
                  OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} ${folder} PARENT_SCOPE)
endfunction()

get_environment(build build_environment)
list(PREPEND CMAKE_PREFIX_PATH ${build_environment})
if(TF2ONNX_PACKAGE_FOR)
  include(${CMAKE_CURRENT_LIST_DIR}/PackageToolchain.cmake)
else()
  set(CMAKE_CXX_COMPILER ${build_environment}/bin/g++ CACHE FILEPATH "C++ compiler")
endif()
