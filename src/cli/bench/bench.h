// weft bench: latency and bandwidth between pairs of ranks, or of collectives among all.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/launch/placement.h"
#include "pack/samples.h"

namespace weft::cli {

enum class Operation : uint8_t { Send, AllReduce, AllGather, ReduceScatter };
inline constexpr std::array<std::string_view, 4> kOperationNames{"send", "all-reduce", "all-gather", "reduce-scatter"};

// How a collective is carried out. Embedded and Aggregators are Weft's CollNet, and CollNet is another plugin's.
enum class Method : uint8_t { Ring, Embedded, Aggregators, CollNet };
inline constexpr std::array<std::string_view, 4> kMethodNames{"ring", "embedded", "aggregators", "collnet"};

constexpr std::string_view nameOf(Operation operation) { return kOperationNames[static_cast<size_t>(operation)]; }
constexpr std::string_view nameOf(Method method) { return kMethodNames[static_cast<size_t>(method)]; }

struct PassOptions {
  int inFlight = 8;
  Seconds time{0.1};  // of one timed pass
  // Whether a timed pass writes and checks markers. Not if an end is on a GPU, since it would time the copies.
  bool marks = true;
  pack::Values values = pack::Values::Bf16;
};

struct BenchOptions {
  static constexpr size_t kMaxMessageBytes = size_t{1} << 30;
  static constexpr size_t kMaxCollectiveBytes = size_t{512} << 20;  // the most that NCCL passes to ABI v8
  static constexpr int kDefaultAggregators = 2;

  [[nodiscard]] bool wants(Method method) const {
    return operation != Operation::Send && (methods.empty() || std::count(methods.begin(), methods.end(), method) > 0);
  }
  [[nodiscard]] size_t largestSize() const { return *std::max_element(sizes.begin(), sizes.end()); }

  Operation operation = Operation::Send;
  std::vector<Method> methods;     // empty for all that can run
  std::optional<int> aggregators;  // to start beside local ranks
  std::vector<size_t> sizes;
  PassOptions pass;
  int repetitions = 3;
  int device = 0;
  std::vector<std::string> plugins;
  bool withoutWeft = false;
  bool hostMemory = false;
  bool json = false;
  bool verbose = false;
  LaunchOptions launch;
};

Result<void> run(const BenchOptions& options);

}  // namespace weft::cli
