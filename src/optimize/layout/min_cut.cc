#include "optimize/layout/min_cut.h"

#include <algorithm>
#include <utility>

namespace tf2onnx {

int MinCut::AddVertex() {
  outgoing_.emplace_back();
  return static_cast<int>(outgoing_.size()) - 1;
}

void MinCut::AddEdge(int from, int to, int64_t cost) {
  outgoing_[from].push_back(edges_.size());
  edges_.push_back({to, cost});
  outgoing_[to].push_back(edges_.size());
  edges_.push_back({from, 0});
}

void MinCut::AddGroup(const std::vector<int>& members, int64_t cost) {
  const int entry = AddVertex();
  const int exit = AddVertex();
  AddEdge(entry, exit, cost);
  for (const int member : members) {
    if (member != kSink) AddEdge(member, entry, kUncuttable);
    if (member != kSource) AddEdge(exit, member, kUncuttable);
  }
}

std::vector<int> MinCut::Distances(int terminal) const {
  std::vector<int> distances(outgoing_.size(), -1);
  distances[terminal] = 0;
  std::vector<int> queue = {terminal};
  for (size_t next = 0; next < queue.size(); ++next) {
    const int vertex = queue[next];
    for (const size_t edge : outgoing_[vertex]) {
      const int neighbor = edges_[edge].to;
      if (distances[neighbor] >= 0 || edges_[terminal == kSource ? edge : edge ^ 1U].capacity == 0) continue;
      distances[neighbor] = distances[vertex] + 1;
      queue.push_back(neighbor);
    }
  }
  return distances;
}

void MinCut::SaturateShortestPaths(std::vector<int> distances) {
  std::vector<size_t> tried(outgoing_.size(), 0);
  std::vector<size_t> path;
  while (distances[kSource] >= 0) {
    const int vertex = path.empty() ? kSource : edges_[path.back()].to;
    if (vertex == kSink) {
      int64_t flow = kUncuttable;
      for (const size_t edge : path) flow = std::min(flow, edges_[edge].capacity);
      for (const size_t edge : path) {
        edges_[edge].capacity -= flow;
        edges_[edge ^ 1U].capacity += flow;
      }
      path.clear();
    } else if (tried[vertex] == outgoing_[vertex].size()) {
      distances[vertex] = -1;
      if (!path.empty()) path.pop_back();
    } else if (const size_t edge = outgoing_[vertex][tried[vertex]];
               edges_[edge].capacity > 0 && distances[edges_[edge].to] == distances[vertex] + 1) {
      path.push_back(edge);
    } else {
      ++tried[vertex];
    }
  }
}

std::optional<std::vector<bool>> MinCut::Solve(bool favor_source) {
  // A round is needed for each length of path, and real networks have few.
  const size_t most_rounds = 64 + 4'000'000 / (edges_.size() + 1);
  std::vector<int> distances = Distances(kSource);
  for (size_t round = 0; distances[kSink] >= 0; ++round) {
    if (round == most_rounds) return std::nullopt;
    SaturateShortestPaths(std::move(distances));
    distances = Distances(kSource);
  }
  if (favor_source) distances = Distances(kSink);
  std::vector<bool> sides;
  sides.reserve(distances.size());
  for (const int distance : distances) sides.push_back((distance >= 0) != favor_source);
  return sides;
}

}  // namespace tf2onnx
