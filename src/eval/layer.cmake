link_for_files(${layer} Eigen3::Eigen matmul.cc)
optimize_fully(${layer})
