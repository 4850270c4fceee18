#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tf2onnx {

struct DimTerm;

// An integer that may be known only at run time: a number, or a normalized polynomial over symbols.
// Equality means "provably equal", so `a != b` proves nothing. Expressions that overflow or grow too large
// become fresh symbols.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)

  // A fresh symbol for a size, which is never negative. A name is kept in the exported model.
  static Dim Unknown(std::string name = {});
  // A fresh symbol for a run-time integer of any sign.
  static Dim UnknownInteger();
  // Symbols are numbered in order of creation; every later one has at least this number.
  static uint64_t NextSymbolId();

  bool is_static() const { return terms_ == nullptr; }
  // Refuses unless is_static().
  int64_t value() const;

  // The polynomial is constant_term() plus the sum of terms().
  int64_t constant_term() const { return constant_; }
  const std::vector<DimTerm>& terms() const;

  std::optional<int64_t> LowerBound() const;
  bool IsAtLeast(int64_t bound) const;
  bool UsesSymbolSince(uint64_t first_id) const;
  bool UsesOnlySizes() const;

  // A total order without arithmetic meaning, for use as a map key.
  static int Compare(const Dim& a, const Dim& b);
  struct Order {
    bool operator()(const Dim& a, const Dim& b) const { return Compare(a, b) < 0; }
  };

  friend bool operator==(const Dim& a, const Dim& b) { return Compare(a, b) == 0; }
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);

  static Dim FloorDiv(const Dim& a, const Dim& b);
  static Dim CeilDiv(const Dim& a, const Dim& b) { return FloorDiv(a + b - 1, b); }
  // a / b, if b provably divides a.
  static std::optional<Dim> ExactDiv(const Dim& a, const Dim& b);
  static Dim Min(const Dim& a, const Dim& b);
  static Dim Max(const Dim& a, const Dim& b);
  // The size that broadcasting gives. Refuses two numbers that do not broadcast.
  static Dim Broadcast(const Dim& a, const Dim& b);

  // Unnamed symbols print as "s" and their number.
  std::string ToString() const;
  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Dim& dim) {
    sink.Append(dim.ToString());
  }

 private:
  friend struct DimFactory;

  int64_t constant_;
  std::shared_ptr<const std::vector<DimTerm>> terms_;
};

// A factor that polynomial arithmetic does not look into.
struct DimAtom {
  enum class Kind : uint8_t { kSize, kInteger, kFloorDiv, kMin, kMax, kBroadcast };

  Kind kind = Kind::kSize;
  uint64_t id = 0;  // Of a symbol; otherwise of the newest symbol inside.
  std::string name{};
  std::vector<Dim> operands{};
  std::optional<int64_t> lower_bound{};
  bool uses_only_sizes = true;
  int weight = 1;  // Atoms in the whole expression.
};

struct DimTerm {
  int64_t coefficient = 1;
  std::vector<std::shared_ptr<const DimAtom>> factors;
};

// The expression that consists of one atom.
Dim DimOfAtom(std::shared_ptr<const DimAtom> atom);
// The atom that `dim` consists of, or null.
const DimAtom* AsAtom(const Dim& dim);

}  // namespace tf2onnx
