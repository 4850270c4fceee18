find_package(Eigen3 CONFIG REQUIRED)
link_for_files(${layer} Eigen3::Eigen matmul.cc)
