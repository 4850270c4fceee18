#pragma once

#include <absl/container/flat_hash_set.h>

#include <functional>
#include <map>

#include "tf/datasets.h"
#include "tf/frozen_variables.h"
#include "tf/normalize.h"
#include "tf/plan.h"
#include "tf/stateful_ops.h"
#include "tf/trace.h"

namespace tf2onnx::tf {

// Far above real models, and low enough that calls which multiply are refused quickly.
inline constexpr size_t kMostInlinedNodes = 1'000'000;

// Runs plans on symbolic values, which inlines their calls and records the rest in a trace.
class Interpreter {
 public:
  // Gives the value of one output of a StepKind::kOpenInput step.
  using OpenInput = std::function<Value*(const NodeDef& node, int output, DType dtype)>;

  Interpreter(const Program& program, const NodeIndex& index, Trace& trace, OpenInput open_input);

  Values Run(const Plan& plan, const Values& arguments);

  // Sees the results of each node in a function, and may replace them.
  using Observer = std::function<void(const NodeDef& node, const SourcePtr& caller, Values& results)>;
  void set_observer(Observer observer) { observer_ = std::move(observer); }

 private:
  // One run of a plan.
  struct Activation {
    const Plan* plan = nullptr;
    const FunctionDef* function = nullptr;
    SourcePtr caller{};
    Values slots{};
    bool is_compiled = false;  // With XLA, as is all that it calls.
    bool tracks_provenance = false;

    Value*& operator[](Edge edge) { return slots[plan->steps[edge.step].first_slot + edge.output]; }
    Values Get(const std::vector<Edge>& edges);
    void Set(const Step& step, const Values& outputs);
    SourcePtr SourceOf(const Step& step) const;
  };
  struct Call {
    const FunctionDef* function = nullptr;
    Values arguments{};
    bool is_compiled = false;  // The calling node asks for XLA.
  };

  Activation Activate(const Plan& plan, const Values& arguments) const;
  const FunctionDef& FunctionNamed(const std::string& name, const Source& caller) const;
  std::vector<const FunctionDef*> BranchesOf(const Step& step, const Source& source) const;
  Activation Enter(const Call& call, const SourcePtr& caller);
  Values Leave(Activation& activation);
  Values RunFunction(const Call& call, const SourcePtr& caller);
  FunctionCaller CallerForCurrentNode();

  void Complete(Activation& activation, const Step& step, Values results) const;
  void RememberTensors(const Activation& activation, const Step& step, const Values& results) const;
  void RunBlock(Activation& activation, const Block& block);
  // Returns the call that the step amounts to, if any, and leaves running that to the caller.
  std::optional<Call> RunStep(Activation& activation, const Step& step);
  std::optional<Call> RunBranches(Activation& activation, const Step& step, Values inputs);
  Values RunWhile(const Step& step, const Values& inputs);
  std::string CombinerNamed(const std::string& function, DType dtype);
  Values RunModule(const Step& step, const Attrs& attrs, const Values& inputs);
  Values RunVariadic(const NodeDef& node, const Attrs& attrs, Values inputs);
  Values RunOp(const Step& step, const Values& inputs);
  void RunConditional(Activation& activation, const Conditional& conditional);
  void RunLoop(Activation& activation, const Loop& loop);
  void Spoil(const Values& inputs, bool includes_references, const std::string& reason);
  void Spend(size_t nodes, const Activation& activation);
  Value* MergeIndex(const Step& merge, size_t input);

  const Program& program_;
  Trace& trace_;
  OpenInput open_input_;
  Observer observer_;
  GlobalResources globals_;
  FrozenVariables frozen_;
  Datasets datasets_;
  std::map<const FunctionDef*, Plan> plans_;
  absl::flat_hash_set<const FunctionDef*> running_;
  size_t inlined_nodes_ = 0;
  int running_compiled_ = 0;  // How many of the running functions are compiled.
  int running_ops_ = 0;
};

}  // namespace tf2onnx::tf
