#pragma once

#include <optional>
#include <vector>

#include "lower/shared/recurrent.h"
#include "optimize/rnn/columns.h"

// Recognizes LSTM, GRU and plain cells by the role that each gate plays in updating the state.

namespace tf2onnx {

// Some columns of a loop's state, and what a step that is not masked makes of them.
struct StateUpdate {
  Columns old;
  Columns next;
};

struct Cell {
  // Without initial state. Its input is `inputs`, concatenated.
  RecurrentLayer layer;
  std::vector<Columns> inputs;
  // Positions among the updates, parallel to RecurrentLayer::initial.
  std::vector<size_t> states;
};

// The cell whose hidden state is `updates[hidden]`. `b` builds its weights, outside `body`.
std::optional<Cell> MatchCell(Builder& b, const Graph& body, const std::vector<StateUpdate>& updates, size_t hidden);

}  // namespace tf2onnx
