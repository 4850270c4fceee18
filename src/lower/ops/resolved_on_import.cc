#include "lower/registry.h"
#include "tf/stateful_ops.h"
#include "tf/trace.h"

// The ops that tf/normalize.h resolves, so that they never reach a handler. Those in the interpreter's tables are
// listed without being named here, unless they have limits.

namespace tf2onnx {

void RegisterResolvedOnImportOps(Registry& registry) {
  registry.Add(tf::kRefusedOp, [](OpContext& op) -> Values { Refuse(op.String("reason")); }).AnyType();

  registry.AddResolvedOnImport({"Placeholder", "PlaceholderV2"});
  registry.AddResolvedOnImport({"FusedDepthwiseConv2dNative"}, "TF.js's name for `_FusedDepthwiseConv2dNative`.");
  registry.AddResolvedOnImport({"Assert", "Print", "PrintV2"}, "Dropped: the model neither checks nor prints.");
  registry.AddResolvedOnImport({"PlaceholderWithDefault"}, "Takes its default value unless it is named as an input.");
  registry.AddResolvedOnImport({"PartitionedCall", "StatefulPartitionedCall", "BatchFunction"},
                               "Recursion is refused.");
  registry.AddResolvedOnImport({"XlaCallModule"}, "See [JAX](jax.md).");
  registry.AddResolvedOnImport({"XlaVariadicReduceV2", "XlaVariadicSort"}, "The function must be elementwise.");
  // The graph is cut where an element is taken, so nothing reads these.
  const std::string pipeline = "The elements become inputs of the model. Refused inside functions and loops.";
  registry.AddResolvedOnImport(
      {"Iterator", "IteratorV2", "OneShotIterator", "IteratorFromStringHandle", "IteratorFromStringHandleV2"},
      pipeline);
  for (const char* op : {"FIFOQueue", "PaddingFIFOQueue", "PriorityQueue", "RandomShuffleQueue", "QueueDequeue",
                         "QueueDequeueMany", "QueueDequeueUpTo"}) {
    registry.AddResolvedOnImport({op, absl::StrCat(op, "V2")}, pipeline);
  }
  tf::StatefulHandlers datasets;
  tf::AddDatasetOps(datasets);
  for (const auto& [op, handler] : datasets) {
    registry.AddResolvedOnImport({op}, "See [Datasets](state-and-control-flow.md#datasets).");
  }

  const std::string state = "State that an output depends on becomes an input and an output.";
  registry.AddResolvedOnImport({"Assign", "AssignAdd", "AssignSub", "AssignVariableOp", "AssignAddVariableOp",
                                "AssignSubVariableOp", "StridedSliceAssign", "ResourceStridedSliceAssign"},
                               state);
  for (const char* scatter : {"Scatter", "ScatterNd", "ResourceScatter", "ResourceScatterNd"}) {
    for (const char* how : {"Update", "Add", "Sub", "Min", "Max"})
      registry.AddResolvedOnImport({absl::StrCat(scatter, how)}, state);
  }
  registry.AddResolvedOnImport({"RngReadAndSkip"}, "Only the Philox generator.");

  registry.AddResolvedOnImport({"Switch", "RefSwitch", "_SwitchN", "Merge", "RefMerge"},
                               "A Merge must join the branches of one predicate.");

  registry.AddResolvedOnImport({"LookupTableExport", "LookupTableExportV2"},
                               "Reading the results is refused, as TensorFlow defines no order for the entries.");
  registry.AddResolvedOnImport({"InitializeTableFromTextFile", "InitializeTableFromTextFileV2"},
                               "The file must be an asset of the SavedModel.");
  registry.AddResolvedOnImport(
      {"MutableHashTable", "MutableHashTableV2", "MutableHashTableOfTensors", "MutableHashTableOfTensorsV2"},
      "Holds its saved entries; lookups after a change are refused.");
}

}  // namespace tf2onnx
