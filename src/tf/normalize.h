#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ir/diagnostics.h"
#include "ir/graph.h"
#include "tf/graph_def.h"

namespace tf2onnx {
struct SourceTensor;
}  // namespace tf2onnx

namespace tf2onnx::tf {

struct Feed {
  std::string tensor;    // "node:0", in the outer graph or in a function (see inner_tensors.h).
  std::string name;      // Of the model's input.
  PartialShape shape{};  // If given, overrides what the graph declares.
};

struct Fetch {
  std::string tensor;
  std::string name;
};

// Which of the variables that a call writes become extra inputs and outputs. The others start from their saved values.
enum class CarriedState : uint8_t { kNone, kNeeded, kAll };

// A graph, the part of it to convert, and the state that it runs with.
struct Program {
  GraphDef graph;
  // A needed Placeholder that is not listed becomes a further input, named "node:0", if `feeds_are_complete` is false.
  std::vector<Feed> feeds;
  bool feeds_are_complete = true;
  std::vector<Fetch> fetches;
  // The signature, if there is one. A fetch inside a function is looked for on the way to these outputs.
  std::vector<std::string> declared_inputs;
  std::vector<Fetch> declared_outputs;

  // The Saver's restore op, through which variables get their values. Empty if there is no checkpoint.
  std::string restore_op;
  // Reads a checkpoint key, or the part of it that a RestoreV2 "shape_and_slices" entry names. Called only for the
  // variables that are needed.
  std::function<Tensor(const std::string& key, const std::string& slice)> read_checkpoint;
  // Nodes that run once after restoring, and fill the tables.
  std::vector<std::string> init_ops;
  // Tensors that stand for asset files, with each file's name; and the reader of such a file.
  std::map<std::string, std::string> assets;
  std::function<Bytes(const std::string& file_name)> read_asset;

  // Nodes of PlaceholderWithDefault that take their default value, and those that become plain inputs.
  std::vector<std::string> use_default;
  std::vector<std::string> ignore_default;
  CarriedState carried_state = CarriedState::kNeeded;

  bool tracks_provenance = false;
  // For a graph whose nodes an importer made up: turns a node's output into the tensor that the user's model has for
  // it, or returns false.
  std::function<bool(SourceTensor&)> identify_tensor;
};

// Builds the IR that lowering reads, which every importer produces. In it:
//  - Only what the outputs need remains. There are no calls, control edges, variables, Identity, Placeholder or Const
//    nodes (constants are Graph::Constant values), and no Switch, Merge or frames.
//  - Nodes have a Source, all of their attributes including defaults, and flattened outputs with element types.
//    Graph inputs have names and shapes. An op that TensorFlow does not define stays, for lowering to report.
//  - "If" has the predicate as its only input, and the regions {then, else}. "Case" has the index as its only input,
//    and a region for each branch. These regions have no inputs: they read outer values directly.
//  - "While" has the initial state as inputs, and the regions {condition, body}, each with one input for each piece
//    of state. Values that the loop never changes are read from outside instead.
//  - If, Case and While have no attributes, and no unused outputs.
//  - A table is a "HashTableV2" node whose two inputs are its keys and its values.
//  - TensorArray ops have become TensorList ops.
//  - What cannot be resolved is an "import.Refused" node, which lowering reports if it needs it.
std::unique_ptr<Graph> Normalize(const Program& program, Diagnostics& diagnostics);

}  // namespace tf2onnx::tf
