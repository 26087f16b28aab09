// What `weft aggregator` runs: reducers for any number of jobs.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/environment.h"
#include "base/host_port.h"
#include "weft/interface.h"
#include "weft/status.h"

namespace weft::plugin {

inline constexpr size_t kLeastAggregatorMemory = size_t{1} << 20;
inline constexpr size_t kMaxAggregatorThreads = 64;

struct AggregatorOptions {
  base::HostPort listen;                 // with port 0, the kernel chooses
  size_t memoryBytes = size_t{1} << 30;  // for the buffers of all groups together
  std::optional<size_t> threads;         // empty to follow the CPUs
};

// Works on threads of its own, which take no signals, and logs through base/log.h. Destroying it ends its groups in
// good order, so that their ranks move on at once.
class Aggregator : public Interface {
 public:
  [[nodiscard]] virtual base::HostPort address() const = 0;
  using DescribeTransport = std::string (*)(std::string_view provider, std::string_view protocol);
  // One line for the log.
  [[nodiscard]] virtual std::string summary(DescribeTransport describe) const = 0;
  // Reads WEFT_TOKEN_FILE again, and returns how many tokens are valid now. After an error the old ones stay.
  virtual Result<size_t> reloadTokens() = 0;
  // Takes no more groups, and has the ranks move those that it serves. Returns how many those are.
  virtual size_t drain() = 0;
  // Whether they have all gone, or have had long enough.
  [[nodiscard]] virtual bool drained() = 0;
};

// The error has not been logged.
Result<std::unique_ptr<Aggregator>> startAggregator(const AggregatorOptions& options,
                                                    const base::Environment& environment);

}  // namespace weft::plugin
