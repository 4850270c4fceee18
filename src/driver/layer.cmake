target_link_libraries(${layer} PRIVATE absl::time)
