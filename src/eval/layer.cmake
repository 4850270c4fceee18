# As a system folder, so that linters leave Eigen's own code alone.
get_target_property(eigen_headers Eigen3::Eigen INTERFACE_INCLUDE_DIRECTORIES)
list(TRANSFORM eigen_headers PREPEND -isystem)
set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/matmul.cc PROPERTY COMPILE_OPTIONS ${eigen_headers})
optimize_fully(${layer})
