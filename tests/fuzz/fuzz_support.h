#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "import/import.h"
#include "import/locate.h"

// Each NAME_fuzzer.cc defines FuzzOne. It may throw an Error of any kind but kBug; anything else is a finding.

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace tf2onnx::fuzz {

void FuzzOne(std::string_view input);

// Runs `action`, and says whether it accepted its input. Ends the program on an error that blames the converter.
bool Accepts(const std::function<void()>& action);

// An input is the file `main_name`, followed by any number of others, each after a line "--8<-- NAME".
ArchiveFiles SplitFiles(std::string_view input, const std::string& main_name);

// Runs the recipe of a tensor that is not too large to hold.
void ReadElements(const Tensor& tensor);

// Imports from memory, where AddressSanitizer sees the end of each file. Verifies the IR and reads its constants.
using Importer = std::unique_ptr<Graph> (*)(const ModelFile&, const ImportOptions&, Diagnostics&);
void Import(Importer importer, ModelFormat format, const ArchiveFiles& files, const std::string& main_name);

// Converts from a temporary folder, as the command line does. The size of the main file chooses the opset and options.
void Convert(ModelFormat format, const ArchiveFiles& files, const std::string& main_name);

}  // namespace tf2onnx::fuzz
