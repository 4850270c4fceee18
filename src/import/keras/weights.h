#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "import/folder.h"
#include "import/keras/hdf5_file.h"
#include "import/keras/layer.h"

// Gives each layer its weights. Each format identifies them in another way.
// A file is refused if it stores a weight that no layer takes, unless only training reads it.

namespace tf2onnx::keras {

// A .keras archive: by the path of Python attributes that leads to the layer.
void BindArchiveWeights(Layer& model, const Version& version, const Hdf5File& file, const Folder& archive);
// An .h5 file: by their paths, and by their order where those are stale. See legacy_weights.cc.
void BindLegacyWeights(Layer& model, const Version& version, const Hdf5File& file);
// TF.js: by name, or by path if it was converted from a .keras archive.
void BindNamedWeights(Layer& model, const Version& version, const std::map<std::string, Tensor>& weights);

// What the three have in common.

// Sharing can chain layers deeper than their JSON nests.
void CheckNesting(int depth);
// "dense/kernel_1:0" gives "kernel".
std::string_view WeightStem(std::string_view path);
// The last step of the weight's path, in the formats that name weights.
std::string StoredName(const Layer& layer, const Weight& weight, const Version& version);
// Whether it is the state of a random generator.
bool IsNamedTrainingState(std::string_view path);
// Whether only training reads what an archive or an .h5 file stores at this path.
bool IsStoredTrainingState(std::string_view path);
// The weights of a refused layer are not bound. Where a file has paths, these two tell which those are.
std::set<std::string> RefusedLayersIn(const Layer& layer);
bool HasStepAmong(std::string_view path, const std::set<std::string>& names);
bool IsLookup(const Layer& layer);
[[noreturn]] void RefuseUnusedWeight(const std::string& path);

}  // namespace tf2onnx::keras
