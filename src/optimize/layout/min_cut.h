#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace tf2onnx {

// Finds the cheapest way to split vertices between a source and a sink, by Dinic's algorithm.
class MinCut {
 public:
  static constexpr int kSource = 0;
  static constexpr int kSink = 1;
  static constexpr int64_t kUncuttable = int64_t{1} << 40U;

  int AddVertex();
  // Costs `cost` if `from` ends up with the source and `to` with the sink.
  void AddEdge(int from, int to, int64_t cost);
  // Costs `cost` unless all the members end up on one side.
  void AddGroup(const std::vector<int>& members, int64_t cost);

  // For each vertex, whether it goes with the source. Vertices that could go either way do so if `favor_source`.
  // Gives up where the work would not be linear in the size of the network.
  std::optional<std::vector<bool>> Solve(bool favor_source);

 private:
  struct Edge {
    int to;
    int64_t capacity;
  };

  // Steps from the source, or to the sink, along edges with capacity left; -1 if there is no path.
  std::vector<int> Distances(int terminal) const;
  void SaturateShortestPaths(std::vector<int> distances);

  std::vector<Edge> edges_;  // Each is next to its reverse.
  std::vector<std::vector<size_t>> outgoing_ = std::vector<std::vector<size_t>>(2);
};

}  // namespace tf2onnx
