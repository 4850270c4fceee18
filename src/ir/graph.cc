#include "ir/graph.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "ir/provenance.h"

namespace tf2onnx {

// Owns every node and value of a model, so that they keep their addresses when they move between regions.
struct GraphStorage {
  Dialect dialect = Dialect::kOnnx;
  Graph* root = nullptr;
  bool is_dying = false;
  std::deque<Value> values;
  std::deque<Node> nodes;
  std::unordered_multimap<size_t, Value*> constants_by_hash;
  std::unordered_map<std::string, Fold> folds;
  std::unique_ptr<Provenance> provenance;
};

namespace {

constexpr uint64_t kAppendGap = uint64_t{1} << 32U;
constexpr uint64_t kInsertGap = uint64_t{1} << 16U;

bool HoldsElements(DType dtype) { return dtype == DType::kInt32 || dtype == DType::kInt64 || dtype == DType::kBool; }

void CollectNodes(const Graph& graph, std::vector<Node*>& nodes) {
  for (Node* node = graph.first(); node != graph.terminator(); node = node->next()) {
    nodes.push_back(node);
    for (const auto& region : node->regions()) CollectNodes(*region, nodes);
  }
}

void CollectCaptures(const Graph& graph, const Graph& outside, absl::flat_hash_set<const Value*>& seen, Values& found) {
  for (const Node* node = graph.first(); node != nullptr; node = node->next()) {
    for (Value* input : node->inputs()) {
      if (input == nullptr || input->constant() != nullptr || !input->graph()->Encloses(&outside)) continue;
      if (seen.insert(input).second) found.push_back(input);
    }
    for (const auto& region : node->regions()) CollectCaptures(*region, outside, seen, found);
  }
}

}  // namespace

const Shape& Value::shape() const {
  if (!type_.shape) {
    Refuse("the rank of a tensor must be known here; give the input shapes, as in --inputs 'x:0[-1,28,28,3]'");
  }
  return *type_.shape;
}

std::optional<Ints> Value::StaticDims() const { return type_.shape ? tf2onnx::StaticDims(*type_.shape) : std::nullopt; }

std::optional<Ints> Value::ConstantInts() const {
  if (!constant_ || !(IsInteger(dtype()) || dtype() == DType::kBool)) return std::nullopt;
  return constant_->ToInts();
}

std::optional<double> Value::ConstantScalar() const {
  return constant_ && constant_->size() == 1 ? constant_->UniformValue() : std::nullopt;
}

std::optional<Shape> Value::Elements() const {
  if (elements_) return *elements_;
  if (constant_ && constant_->size() <= kMostElements && HoldsElements(dtype())) return ToShape(constant_->ToInts());
  return std::nullopt;
}

void Value::set_elements(Shape elements) {
  if (HoldsElements(dtype()) && std::ssize(elements) <= kMostElements) {
    elements_ = std::make_unique<const Shape>(std::move(elements));
  }
}

Node* Value::ProducerIf(std::string_view op) const { return producer_ && producer_->Is(op) ? producer_ : nullptr; }

Graph* Value::graph() const { return producer_ ? producer_->graph() : graph_; }

void Value::ReplaceAllUsesWith(Value* replacement) {
  if (replacement == this) return;
  if (uses_.empty()) return;
  if (Provenance* provenance = uses_[0].user->graph()->provenance(); provenance != nullptr && replacement != nullptr) {
    provenance->OnReplace(*this, *replacement);
  }
  while (!uses_.empty()) {
    const auto [user, index] = uses_.back();
    user->Detach(index);
    user->inputs_[index] = replacement;
    user->Attach(index);
  }
}

void Node::Attach(size_t index) {
  if (inputs_[index] == nullptr) return;
  std::vector<Use>& uses = inputs_[index]->uses_;
  use_positions_[index] = uses.size();
  uses.push_back({this, static_cast<int>(index)});
}

void Node::Detach(size_t index) {
  if (inputs_[index] == nullptr) return;
  std::vector<Use>& uses = inputs_[index]->uses_;
  const Use moved = uses.back();
  uses[use_positions_[index]] = moved;
  moved.user->use_positions_[moved.index] = use_positions_[index];
  uses.pop_back();
}

void Node::ReportEdit() const {
  Provenance* provenance = graph_ != nullptr ? graph_->provenance() : nullptr;
  if (provenance == nullptr) return;
  const bool is_first_return = next_ == nullptr && inputs_.empty();
  if (!is_first_return) provenance->OnEdit(*this);
}

Attrs& Node::mutable_attrs() {
  ReportEdit();
  return attrs_;
}

void Node::SetInput(size_t index, Value* value) {
  ReportEdit();
  if (index >= inputs_.size()) {
    inputs_.resize(index + 1);
    use_positions_.resize(index + 1);
  }
  Detach(index);
  inputs_[index] = value;
  Attach(index);
}

void Node::SetInputs(Values values) {
  ReportEdit();
  Connect(std::move(values));
}

void Node::Connect(Values values) {
  for (size_t i = inputs_.size(); i-- > 0;) Detach(i);
  inputs_ = std::move(values);
  use_positions_.resize(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) Attach(i);
}

bool Node::HasUses() const {
  return std::ranges::any_of(outputs_, [](const Value* output) { return !output->uses().empty(); });
}

void Node::AddRegion(std::unique_ptr<Graph> region) {
  region->owner_ = this;
  region->parent_ = graph_;
  regions_.push_back(std::move(region));
}

std::vector<std::unique_ptr<Graph>> Node::TakeRegions() {
  for (const auto& region : regions_) {
    // Its next owner may run it on other values.
    region->terminator()->ReportEdit();
    region->owner_ = nullptr;
  }
  return std::exchange(regions_, {});
}

Graph::Graph(Dialect dialect) : owned_storage_(std::make_unique<GraphStorage>()), storage_(owned_storage_.get()) {
  storage_->dialect = dialect;
  storage_->root = this;
  first_ = terminator_ = NewNode("Return");
}

Graph::Graph(Graph* parent) : storage_(parent->storage_), parent_(parent) { first_ = terminator_ = NewNode("Return"); }

Graph::~Graph() {
  if (owned_storage_) {
    storage_->is_dying = true;
    storage_->nodes.clear();
  }
  if (storage_->is_dying) return;
  for (Node* node = terminator_; node != nullptr; node = node->previous_) {
    node->Connect({});
    node->regions_.clear();
    node->graph_ = nullptr;
  }
  for (Value* input : inputs_) input->graph_ = nullptr;
}

std::unique_ptr<Graph> Graph::NewRegion() { return std::unique_ptr<Graph>(new Graph(this)); }

Dialect Graph::dialect() const { return storage_->dialect; }

bool Graph::Encloses(const Graph* other) const {
  while (other != nullptr && other != this) other = other->parent_;
  return other == this;
}

Node* Graph::NewNode(std::string_view op) {
  Node* node = &storage_->nodes.emplace_back();
  node->id_ = storage_->nodes.size() - 1;
  node->op_ = op;
  node->graph_ = this;
  node->order_ = UINT64_MAX;
  return node;
}

Value* Graph::NewValue() {
  Value* value = &storage_->values.emplace_back();
  value->id_ = storage_->values.size() - 1;
  return value;
}

Value* Graph::AddInput(Type type, std::string name) {
  Value* value = NewValue();
  value->type_ = std::move(type);
  value->name_ = std::move(name);
  value->graph_ = this;
  value->index_ = static_cast<int>(inputs_.size());
  inputs_.push_back(value);
  return value;
}

void Graph::RemoveInput(size_t index) {
  if (!inputs_.at(index)->uses().empty()) Bug("removed a graph input that is in use");
  inputs_[index]->graph_ = nullptr;
  inputs_.erase(inputs_.begin() + static_cast<ptrdiff_t>(index));
  for (size_t i = index; i < inputs_.size(); ++i) inputs_[i]->index_ = static_cast<int>(i);
}

Value* Graph::Constant(Tensor tensor) {
  const size_t hash = tensor.Hash();
  for (auto [entry, end] = storage_->constants_by_hash.equal_range(hash); entry != end; ++entry) {
    if (entry->second->constant_->IsSameAs(tensor)) return entry->second;
  }
  Value* value = NewValue();
  value->type_ = {tensor.dtype(), ToShape(tensor.dims())};
  value->constant_ = std::make_unique<const Tensor>(std::move(tensor));
  value->graph_ = storage_->root;
  storage_->constants_by_hash.emplace(hash, value);
  return value;
}

Node* Graph::Append(std::string_view op, Values inputs, Attrs attrs, size_t output_count) {
  return InsertBefore(terminator_, op, std::move(inputs), std::move(attrs), output_count);
}

Node* Graph::InsertBefore(Node* position, std::string_view op, Values inputs, Attrs attrs, size_t output_count) {
  Node* node = NewNode(op);
  node->attrs_ = std::move(attrs);
  node->Connect(std::move(inputs));
  node->outputs_.reserve(output_count);
  for (size_t i = 0; i < output_count; ++i) {
    Value* output = node->outputs_.emplace_back(NewValue());
    output->producer_ = node;
    output->index_ = static_cast<int>(i);
  }
  Link(position, node);
  return node;
}

void Graph::Link(Node* position, Node* node) {
  if (position->graph_ != this) Bug("inserted ", node->op(), " before a node of another graph");
  node->graph_ = this;
  node->next_ = position;
  node->previous_ = position->previous_;
  (node->previous_ ? node->previous_->next_ : first_) = node;
  position->previous_ = node;

  const uint64_t before = node->previous_ ? node->previous_->order_ : 0;
  const uint64_t room = position->order_ - before;
  if (room >= 2) {
    node->order_ = before + std::min(room / 2, position == terminator_ ? kAppendGap : kInsertGap);
    return;
  }
  // No number is free here, so the following nodes move up until one is already far enough.
  node->order_ = before + kInsertGap;
  for (Node* later = position; later->order_ <= later->previous_->order_; later = later->next_) {
    later->order_ = later->previous_->order_ + kInsertGap;
  }
}

void Graph::Unlink(Node* node) {
  (node->previous_ ? node->previous_->next_ : first_) = node->next_;
  node->next_->previous_ = node->previous_;
  node->graph_ = nullptr;
}

void Graph::MoveBefore(Node* position, Node* node) {
  if (node == position) return;
  if (!Encloses(node->graph_)) node->ReportEdit();
  node->graph_->Unlink(node);
  Link(position, node);
  for (const auto& region : node->regions_) region->parent_ = this;
}

void Graph::Erase(Node* node) {
  if (node->graph_ != this || node->HasUses()) Bug("erased a ", node->op(), " that is in use or in another graph");
  node->Connect({});
  node->regions_.clear();
  node->attrs_ = {};
  Unlink(node);
}

std::vector<Node*> Graph::Nodes() const {
  std::vector<Node*> nodes;
  for (Node* node = first_; node != terminator_; node = node->next()) nodes.push_back(node);
  return nodes;
}

std::vector<Node*> Graph::NodesWithRegions() const {
  std::vector<Node*> nodes;
  CollectNodes(*this, nodes);
  return nodes;
}

size_t Graph::NextValueId() const { return storage_->values.size(); }
size_t Graph::NextNodeId() const { return storage_->nodes.size(); }
Node* Graph::NodeWithId(size_t id) const { return &storage_->nodes.at(id); }
Fold& Graph::FoldFor(const std::string& key) { return storage_->folds[key]; }

Provenance* Graph::provenance() const { return storage_->provenance.get(); }
void Graph::TrackProvenance() { storage_->provenance = std::make_unique<Provenance>(*storage_->root); }

Node* AncestorIn(const Graph& graph, Node* node) {
  while (node != nullptr && node->graph() != &graph) node = node->is_erased() ? nullptr : node->graph()->owner();
  return node;
}

bool IsVisibleAt(const Value& value, const Node& position) {
  if (value.graph() == nullptr || !value.graph()->Encloses(position.graph())) return false;
  if (value.producer() == nullptr) return true;
  const Node* reader = &position;
  while (reader != nullptr && reader->graph() != value.graph()) reader = reader->graph()->owner();
  // A region under construction has no place yet; it is taken to follow everything around it.
  return reader == nullptr || value.producer()->IsBefore(*reader);
}

Values CapturedValues(const Node& node) {
  absl::flat_hash_set<const Value*> seen;
  Values found;
  for (const auto& region : node.regions()) CollectCaptures(*region, *node.graph(), seen, found);
  return found;
}

}  // namespace tf2onnx
