link_for_files(${layer} Eigen3::Eigen matmul.cc)
target_compile_options(${layer} PRIVATE $<$<CONFIG:Release>:-O3>)
