# Selects the compiler and the libraries of environment.yml, as tools/build does. Must come before project().

# pip hides its own installation from build steps through these variables, and tools/env may need it.
execute_process(COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH --unset=PYTHONNOUSERSITE
                        ${CMAKE_CURRENT_LIST_DIR}/../tools/env build
                OUTPUT_VARIABLE environment OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(CMAKE_CXX_COMPILER ${environment}/bin/g++ CACHE FILEPATH "C++ compiler")
list(PREPEND CMAKE_PREFIX_PATH ${environment})
