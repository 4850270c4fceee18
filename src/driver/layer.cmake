target_link_libraries(${layer} PRIVATE absl::time nlohmann_json::nlohmann_json)
