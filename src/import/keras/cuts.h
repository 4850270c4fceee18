#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "import/import.h"
#include "import/keras/layer.h"
#include "support/error.h"

namespace tf2onnx::keras {

struct Argument;

// Whether the user's name for a tensor means this layer.
inline bool Names(const std::string& typed, const std::string& name) { return typed == name || typed == name + ":0"; }

// Where --inputs and --outputs cut a model. A layer of a nested model is "backbone/block1", or "block1" if no other has
// that name.
//
// In a model that is cut, a layer that cannot be converted gives a stand-in tensor, and so do the layers that read it.
// The model is refused only if an output then depends on a stand-in.
class Cuts {
 public:
  Cuts(const Layer& model, bool has_outputs);

  // `value` is an input of the graph, which will replace the output of the layer that `spec` names.
  void AddInput(const InputSpec& spec, Value* value) { inputs_.push_back({spec, value}); }
  bool is_cut() const { return has_outputs_ || !inputs_.empty(); }

  // Applies one of the layers of a model.
  Exprs Run(Call& model, const Layer& layer, const Argument& arguments);
  // What the file says of a layer's output, as far as it does.
  struct Record {
    Config shape{};
    Config dtype{};
  };
  // Remembers what a layer gave, and returns what the next layers are to read.
  Exprs Pass(const Call& model, const std::string& name, Exprs outputs, const Record& record);
  bool IsRefused(const Expr& x) const { return refusals_.contains(x.value); }

  // After the model has run. A name that means no layer, or several, is a usage error.
  void CheckInputs() const;
  Exprs OutputsOf(const std::string& typed) const;
  // `graph` has no unused nodes.
  void CheckNeededLayers(const Graph& graph) const;

 private:
  struct Input {
    InputSpec spec;
    Value* value;
    int use_count = 0;
  };

  bool Means(const std::string& name, const std::string& path) const;
  const std::string& PathOf(const std::string& typed) const;
  void RememberTensors(const Cursor& cursor, const Layer& layer, const Exprs& outputs);
  static Expr Replace(const Call& model, const Input& input, const Expr& original, const Record& record);

  bool has_outputs_;
  std::set<std::string> outermost_names_;
  std::vector<Input> inputs_;
  // The model whose layers are running, and the start of their paths. Layers inside a wrapper have no path.
  const Layer* model_;
  std::string prefix_;
  std::map<std::string, Exprs> outputs_;  // By path, of all the calls of a layer.
  std::map<const Value*, Error> refusals_;
  std::map<std::vector<std::string>, int> call_counts_;  // By the names of a layer and of the models around it.
};

}  // namespace tf2onnx::keras
