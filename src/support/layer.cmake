link_for_files(${layer} spdlog::spdlog log.cc)
