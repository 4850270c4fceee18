# Two components: `command`, with the libraries that it needs, and `library`, which needs `command`.

option(TF2ONNX_BUNDLE_LIBRARIES "Install copies of the shared libraries that the converter needs" ON)

set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Object code libraries")
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(bundle_dir ${CMAKE_INSTALL_LIBDIR}/tf2onnx-cpp)
set(doc_dir ${CMAKE_INSTALL_DATAROOTDIR}/doc/tf2onnx-cpp)
set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tf2onnx_cpp)

# The build tree gets the final search path as well as the libraries' own folders, which bundling then removes.
# Leaving the change to CMake would pad the path with empty entries, and those search the working directory.
file(RELATIVE_PATH bundle_from_bin /${CMAKE_INSTALL_BINDIR} /${bundle_dir})
set_target_properties(tf2onnx-cpp PROPERTIES INSTALL_RPATH $ORIGIN/${bundle_from_bin})
set_target_properties(tf2onnx_cpp PROPERTIES INSTALL_RPATH $ORIGIN/tf2onnx-cpp)
set_target_properties(tf2onnx-cpp tf2onnx_cpp PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)

# Runs a function of InstallSteps.cmake while installing.
function(install_step component call)
  install(CODE "
    set(PROGRAM [[$<TARGET_FILE:tf2onnx-cpp>]])
    set(EMULATOR [[${CMAKE_CROSSCOMPILING_EMULATOR}]])
    set(CMAKE_OBJDUMP [[${CMAKE_OBJDUMP}]])
    set(CMAKE_STRIP [[${CMAKE_STRIP}]])
    include([[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/InstallSteps.cmake]])
    ${call}" COMPONENT ${component})
endfunction()

install(TARGETS tf2onnx-cpp COMPONENT command)
install(FILES LICENSE DESTINATION ${doc_dir} COMPONENT command)
install_step(command "install_manual(man ${CMAKE_INSTALL_MANDIR}/man1/tf2onnx-cpp.1)")
install_step(command "install_manual(bash ${CMAKE_INSTALL_DATAROOTDIR}/bash-completion/completions/tf2onnx-cpp)")

install(TARGETS tf2onnx_cpp EXPORT tf2onnx_cpp COMPONENT library INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE COMPONENT library)
install(EXPORT tf2onnx_cpp NAMESPACE tf2onnx_cpp:: FILE tf2onnx_cppTargets.cmake DESTINATION ${config_dir}
        COMPONENT library)
configure_file(cmake/tf2onnx_cppConfig.cmake.in tf2onnx_cppConfig.cmake @ONLY)
write_basic_package_version_file(tf2onnx_cppConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tf2onnx_cppConfig.cmake ${PROJECT_BINARY_DIR}/tf2onnx_cppConfigVersion.cmake
        DESTINATION ${config_dir} COMPONENT library)

# Conda packages whose code is compiled into the converter: from their headers, or statically.
set(compiled "cli11 flatbuffers nlohmann_json onnxruntime-cpp libabseil libonnx libprotobuf")
set(linked "libgcc libstdcxx")
if(TF2ONNX_PACKAGE_FOR)
  # HDF5 has the licence of the environment's, which is of the same release.
  set(origins "CHECK ON HEADERS [[${build_environment}]] COMPILED ${compiled} hdf5
               BINARIES [[${libraries_environment}]] LINKED ${linked} libarchive")
  # The same layout in the build tree, so that the command runs there.
  set(bundle_in_build ${PROJECT_BINARY_DIR}/${bundle_dir})
  set_target_properties(${small_libarchive} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${bundle_in_build})
  file(MAKE_DIRECTORY ${bundle_in_build})
  file(CREATE_LINK ${hdf5_file} ${bundle_in_build}/${hdf5_name} SYMBOLIC)
  set_property(TARGET tf2onnx-cpp APPEND PROPERTY INSTALL_RPATH ${libraries_environment}/lib)
  add_dependencies(tf2onnx-cpp ${small_libarchive})
  # Unlike a RUNPATH, an RPATH also serves the libraries that we load. HDF5 has none of its own to find zlib by.
  target_link_options(tf2onnx-cpp PRIVATE LINKER:--disable-new-dtags)
  target_link_options(tf2onnx_cpp PRIVATE LINKER:--disable-new-dtags)

  install(TARGETS ${small_libarchive} LIBRARY DESTINATION ${bundle_dir} COMPONENT command)
  install_step(command "set_search_path(${bundle_dir}/${libarchive_name} .)")
  install(FILES ${hdf5_file} DESTINATION ${bundle_dir} RENAME ${hdf5_name} COMPONENT command)
else()
  cmake_path(GET hdf5_file PARENT_PATH library_dir)
  cmake_path(GET library_dir PARENT_PATH environment)
  set(origins "HEADERS [[${environment}]] COMPILED ${compiled} BINARIES [[${environment}]] LINKED ${linked}")
endif()

if(TF2ONNX_BUNDLE_LIBRARIES)
  install_step(command "bundle_libraries(${bundle_dir} ${doc_dir}/licenses ${origins}
                        LOADED [[${libarchive_file}]] [[${hdf5_file}]] [[${snappy_file}]] [[${utf8proc_file}]])")
  install_step(command "set_search_path(${CMAKE_INSTALL_BINDIR}/tf2onnx-cpp ${bundle_from_bin})")
  install_step(library "set_search_path(${CMAKE_INSTALL_LIBDIR}/$<TARGET_FILE_NAME:tf2onnx_cpp> tf2onnx-cpp)")
endif()
