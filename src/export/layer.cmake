find_package(LibArchive REQUIRED)
link_for_files(${layer} LibArchive::LibArchive zip_writer.cc)
