#pragma once

#include <map>
#include <string>

#include "import/folder.h"
#include "import/keras/hdf5_file.h"
#include "import/keras/layer.h"

// Gives each layer its weights. Each format identifies them in another way.

namespace tf2onnx::keras {

// A .keras archive: by the path of Python attributes that leads to the layer.
void BindArchiveWeights(Layer& model, const Version& version, const Hdf5File& file, const Folder& archive);
// An .h5 file: by their order in each layer of the outermost model.
void BindLegacyWeights(Layer& model, const Version& version, const Hdf5File& file);
// TF.js: by name, or by path if it was converted from a .keras archive.
void BindNamedWeights(Layer& model, const Version& version, const std::map<std::string, Tensor>& weights);

}  // namespace tf2onnx::keras
