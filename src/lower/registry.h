#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "lower/op_context.h"

namespace tf2onnx {

// Returns one value for each output of the TensorFlow node. Unused outputs may be null, or left off the end.
using Handler = std::function<Values(OpContext&)>;

struct OpEntry {
  Handler handler;
  int since_opset = 0;
  std::string limits{};
  bool takes_any_type = false;

  // The lowest opset at which the op converts in its common forms. Below it, the op is refused.
  OpEntry& Since(int opset);
  // What is refused or approximated, for `tf2onnx-cpp ops` and docs/ops.md. Full sentences.
  OpEntry& Limits(std::string text);
  // The handler also gets nodes with complex inputs or outputs.
  OpEntry& AnyType();
};

// Handlers by op and opset. Each file lower/ops/some_family.cc defines `void RegisterSomeFamilyOps(Registry&)`, and
// the build generates the code that calls them all.
class Registry {
 public:
  static const Registry& Builtin();

  // Adding an op again, with a higher Since, gives it another algorithm from that opset on.
  OpEntry& Add(std::string_view op, Handler handler);
  // Several names for one handler.
  OpEntry& Add(std::initializer_list<std::string_view> ops, Handler handler);
  // The handler for nodes of `op` that have a complex input or output.
  OpEntry& AddComplex(std::string_view op, Handler handler);
  // Lists ops that importing resolves, so that they never reach a handler.
  void AddResolvedOnImport(std::initializer_list<std::string_view> ops, const std::string& limits = {});

  // Refuses if there is no handler for this opset.
  const OpEntry& Find(std::string_view op, int opset, bool is_complex) const;

  struct Listing {
    std::string op;
    int min_opset = 0;
    std::string limits;
    bool takes_complex = false;
  };
  // Sorted by op. Leaves out the ops that only our own importers emit, whose names contain a dot.
  std::vector<Listing> List() const;

 private:
  using Table = std::map<std::string, std::vector<std::shared_ptr<OpEntry>>, std::less<>>;
  Table real_;
  Table complex_;
};

// The handler of an op that is one ONNX op with the same inputs.
Handler Direct(std::string onnx_op, Attrs attrs = {});

}  // namespace tf2onnx
