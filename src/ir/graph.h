#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attr.h"
#include "ir/type.h"
#include "support/error.h"
#include "tensor/tensor.h"

namespace tf2onnx {

class Graph;
class Node;
class Provenance;
class Value;
struct GraphStorage;
using Values = std::vector<Value*>;

// The node of the user's model that a node came from.
struct Source {
  std::string name;
  std::string op;
  std::shared_ptr<const Source> caller{};  // The call, If or While whose function holds the node.
  std::string function{};                  // That function. Set only while provenance is tracked.
};
using SourcePtr = std::shared_ptr<const Source>;

struct Use {
  Node* user;
  int index;
};

// A node that was folded, and one of whose inputs is a large constant.
struct Fold {
  std::string op;
  Values inputs;
  Attrs attrs;
  Values results;
};

// A graph input, a node's output, or a constant. Constants belong to the whole model, and are shared.
class Value {
 public:
  const Type& type() const { return type_; }
  void set_type(Type type) { type_ = std::move(type); }
  DType dtype() const { return type_.dtype; }
  bool has_rank() const { return type_.shape.has_value(); }
  // These three refuse an unknown rank, and say which flag gives it. Negative axes count from the end.
  const Shape& shape() const;
  int64_t rank() const { return std::ssize(shape()); }
  const Dim& dim(int64_t axis) const { return shape()[NormalizeAxis(axis, rank())]; }
  std::optional<Ints> StaticDims() const;

  // Null unless this is a constant.
  const Tensor* constant() const { return constant_.get(); }
  // The elements of an integer or boolean constant.
  std::optional<Ints> ConstantInts() const;
  // The value of a real constant that has exactly one element.
  std::optional<double> ConstantScalar() const;

  // What first computed this constant from a large one, or null.
  const Fold* fold() const { return fold_; }
  void set_fold(const Fold* fold) { fold_ = fold; }
  // A weight that is read in several forms. Its readers are not folded, as each would store it again.
  bool is_shared_weight() const { return is_shared_weight_; }
  void MarkAsSharedWeight() { is_shared_weight_ = true; }

  // What is known of each element of a small int32, int64 or bool tensor, such as a shape. Constants included.
  static constexpr int64_t kMostElements = 64;
  std::optional<Shape> Elements() const;
  void set_elements(Shape elements);

  // Null for graph inputs and constants.
  Node* producer() const { return producer_; }
  Node* ProducerIf(std::string_view op) const;
  // The position among the producer's outputs, or among the graph's inputs.
  int index() const { return index_; }
  // The graph that defines this value; the root for a constant.
  Graph* graph() const;

  // In no particular order. Uses in nested regions count, and so does being a graph output (see Graph::terminator).
  const std::vector<Use>& uses() const { return uses_; }
  bool HasOneUse() const { return uses_.size() == 1; }
  // The two are equal. To give some readers another value, use Node::SetInput.
  void ReplaceAllUsesWith(Value* replacement);

  // Binding for the model's inputs, and a hint for the exporter otherwise.
  const std::string& name() const { return name_; }
  void set_name(std::string name) { name_ = std::move(name); }
  // Numbers a model's values in order of creation.
  size_t id() const { return id_; }

 private:
  friend class Graph;
  friend class Node;

  Type type_;
  std::unique_ptr<const Tensor> constant_;
  std::unique_ptr<const Shape> elements_;
  const Fold* fold_ = nullptr;
  Node* producer_ = nullptr;
  Graph* graph_ = nullptr;
  int index_ = 0;
  bool is_shared_weight_ = false;
  size_t id_ = 0;
  std::vector<Use> uses_;
  std::string name_;
};

// In the ONNX dialect, ops of other domains carry it as a prefix ("ai.onnx.ml.LabelEncoder"), and "internal.X" ops
// must be gone before export. Regions of If are {then, else}, and that of Loop is {body}, with ONNX's signatures.
class Node {
 public:
  const std::string& op() const { return op_; }
  bool Is(std::string_view op) const { return op_ == op; }

  // An omitted optional input is null, as is any index past the end.
  const Values& inputs() const { return inputs_; }
  Value* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  void SetInput(size_t index, Value* value);
  void SetInputs(Values values);

  const Values& outputs() const { return outputs_; }
  Value* output(size_t index = 0) const { return outputs_.at(index); }
  bool HasUses() const;

  const Attrs& attrs() const { return attrs_; }
  Attrs& mutable_attrs();

  const std::vector<std::unique_ptr<Graph>>& regions() const { return regions_; }
  Graph& region(size_t index) const { return *regions_.at(index); }
  void AddRegion(std::unique_ptr<Graph> region);
  std::vector<std::unique_ptr<Graph>> TakeRegions();

  const SourcePtr& source() const { return source_; }
  void set_source(SourcePtr source) { source_ = std::move(source); }

  // An erased node stays addressable for as long as the model lives, so that worklists can skip it.
  bool is_erased() const { return graph_ == nullptr; }
  Graph* graph() const { return graph_; }
  // The last node's next() is the graph's terminator, whose next() is null.
  Node* next() const { return next_; }
  Node* previous() const { return previous_; }
  // Both nodes are in one graph. Takes constant time.
  bool IsBefore(const Node& other) const { return order_ < other.order_; }
  // Numbers a model's nodes in order of creation.
  size_t id() const { return id_; }

 private:
  friend class Graph;
  friend class Value;
  void Attach(size_t index);
  void Detach(size_t index);
  void Connect(Values values);
  void ReportEdit() const;

  std::string op_;
  Values inputs_;
  std::vector<size_t> use_positions_;  // Where each input lists this node, so that removal takes constant time.
  Values outputs_;
  Attrs attrs_;
  std::vector<std::unique_ptr<Graph>> regions_;
  SourcePtr source_;
  Graph* graph_ = nullptr;
  Node* previous_ = nullptr;
  Node* next_ = nullptr;
  uint64_t order_ = 0;
  size_t id_ = 0;
};

enum class Dialect : uint8_t { kTensorFlow, kOnnx };

// Nodes in topological order. A root graph is a model; any other is a region, which may read the values of the
// graphs around it.
class Graph {
 public:
  explicit Graph(Dialect dialect);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  // An empty region, to fill and give to a node of this graph. Dropping it instead undoes its uses.
  std::unique_ptr<Graph> NewRegion();
  Dialect dialect() const;
  Graph* parent() const { return parent_; }
  // Null for a root, and for a region under construction.
  Node* owner() const { return owner_; }
  // Whether `other` is this graph or is nested in it.
  bool Encloses(const Graph* other) const;

  const Values& inputs() const { return inputs_; }
  Value* AddInput(Type type, std::string name = {});
  // The input has no uses.
  void RemoveInput(size_t index);

  // The outputs are the inputs of a "Return" node that ends the graph.
  Node* terminator() const { return terminator_; }
  const Values& outputs() const { return terminator_->inputs(); }
  void SetOutputs(Values values) { terminator_->SetInputs(std::move(values)); }
  // One for each output of a root graph.
  const std::vector<std::string>& output_names() const { return output_names_; }
  void set_output_names(std::vector<std::string> names) { output_names_ = std::move(names); }

  Value* Constant(Tensor tensor);

  // These add a node as it is, with outputs of unknown type. Builder adds ONNX nodes with inference and folding.
  Node* Append(std::string_view op, Values inputs, Attrs attrs, size_t output_count);
  Node* InsertBefore(Node* position, std::string_view op, Values inputs, Attrs attrs, size_t output_count);
  // Moves `node`, from any graph of the model, into this one.
  void MoveBefore(Node* position, Node* node);
  // The node's outputs have no uses.
  void Erase(Node* node);

  // The terminator, if the graph is empty.
  Node* first() const { return first_; }
  // Snapshots without terminators, so the graph may change while they are walked.
  std::vector<Node*> Nodes() const;
  // A node comes before the nodes of its regions.
  std::vector<Node*> NodesWithRegions() const;

  // Exceed every id so far, in the whole model.
  size_t NextValueId() const;
  size_t NextNodeId() const;
  Node* NodeWithId(size_t id) const;

  // By a key that describes the computation, so that shared weights stay shared. A new one has no results.
  Fold& FoldFor(const std::string& key);

  // Which tensors of the user's model the values hold. Null unless the model was asked to track that.
  Provenance* provenance() const;
  void TrackProvenance();

 private:
  friend class Node;
  explicit Graph(Graph* parent);
  Node* NewNode(std::string_view op);
  Value* NewValue();
  void Link(Node* position, Node* node);
  void Unlink(Node* node);

  std::unique_ptr<GraphStorage> owned_storage_;
  GraphStorage* storage_;
  Graph* parent_ = nullptr;
  Node* owner_ = nullptr;
  Values inputs_;
  Node* first_ = nullptr;
  Node* terminator_ = nullptr;
  std::vector<std::string> output_names_;
};

// `node` itself if it is in `graph`, else the node of `graph` whose regions hold it, else null.
Node* AncestorIn(const Graph& graph, Node* node);
// Whether `position` may read `value`.
bool IsVisibleAt(const Value& value, const Node& position);
// The values, constants aside, that the regions of `node` read from outside it, each once.
Values CapturedValues(const Node& node);

}  // namespace tf2onnx
