# Functions that Install.cmake calls while installing. Their paths are relative to the installation's prefix.

cmake_policy(VERSION 3.24)
include(${CMAKE_CURRENT_LIST_DIR}/Licenses.cmake)
cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX OUTPUT_VARIABLE root)
set(root $ENV{DESTDIR}${root})

function(install_manual kind path)
  execute_process(COMMAND ${EMULATOR} ${PROGRAM} manual ${kind} OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  message(STATUS "Installing: ${root}/${path}")
  file(WRITE ${root}/${path} "${text}")
endfunction()

function(set_search_path path folder)
  file(RPATH_SET FILE ${root}/${path} NEW_RPATH $ORIGIN/${folder})
endfunction()

# The libraries of `folder` that `files` are or need, under the names that programs ask for.
function(find_needed_libraries result folder files)
  set(libraries "")
  while(files)
    list(POP_FRONT files file)
    execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${file} OUTPUT_VARIABLE headers COMMAND_ERROR_IS_FATAL ANY)
    string(REGEX MATCHALL "(NEEDED|SONAME) +[^\n]+" entries "${headers}")
    foreach(entry IN LISTS entries)
      string(REGEX REPLACE "^[A-Z]+ +" "" name ${entry})
      if(NOT EXISTS ${folder}/${name})
        if(entry MATCHES "^NEEDED" AND NOT name MATCHES "^(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util))\\.so")
          message(FATAL_ERROR "${file} needs ${name}, which is neither in ${folder} nor part of the C library")
        endif()
      elseif(NOT name IN_LIST libraries)
        list(APPEND libraries ${name})
        list(APPEND files ${folder}/${name})
      endif()
    endforeach()
  endwhile()
  set(${result} ${libraries} PARENT_SCOPE)
endfunction()

# Copies what the program and the LOADED libraries take from the conda environment BINARIES, and leaves the C library
# to the system. Conda's libraries look beside themselves. LINKED are the packages of BINARIES, and COMPILED those of
# HEADERS, whose code is inside other files.
function(bundle_libraries destination licenses)
  cmake_parse_arguments(PARSE_ARGV 2 the "" "BINARIES;HEADERS;CHECK" "LOADED;LINKED;COMPILED")
  if(NOT IS_DIRECTORY ${the_BINARIES}/conda-meta)
    message(FATAL_ERROR "Only a conda environment's libraries can be bundled; set TF2ONNX_BUNDLE_LIBRARIES=OFF")
  endif()
  find_needed_libraries(libraries ${the_BINARIES}/lib "${PROGRAM};${the_LOADED}")

  if(the_CHECK)
    set(check CHECK)
  endif()
  file(WRITE ${root}/${licenses}/README
       "tf2onnx-cpp includes code from these projects, named as conda-forge names them.\n\n")
  install_licenses(${check} ENVIRONMENT ${the_HEADERS} DESTINATION ${root}/${licenses} PACKAGES ${the_COMPILED})
  install_licenses(${check} ENVIRONMENT ${the_BINARIES} DESTINATION ${root}/${licenses} PACKAGES ${the_LINKED}
                   LIBRARIES ${libraries})

  message(STATUS "Installing: ${root}/${destination}")
  file(MAKE_DIRECTORY ${root}/${destination})
  foreach(name IN LISTS libraries)
    # As a file, since wheels cannot hold links.
    set(copy ${root}/${destination}/${name})
    file(REAL_PATH ${the_BINARIES}/lib/${name} original)
    file(REMOVE ${copy})
    file(COPY_FILE ${original} ${copy})
    file(CHMOD ${copy} PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
    if(CMAKE_INSTALL_DO_STRIP)
      execute_process(COMMAND ${CMAKE_STRIP} --strip-unneeded ${copy} COMMAND_ERROR_IS_FATAL ANY)
    endif()
  endforeach()
endfunction()
