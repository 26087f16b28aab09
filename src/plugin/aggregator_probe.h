// Asks aggregators whether they would serve a rank with these settings. It uses only their TCP ports.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/settings.h"
#include "fabric/host.h"

namespace weft::plugin {

struct AggregatorHealth {
  enum class State : uint8_t {
    Serving,
    Stopping,
    WrongToken,
    Unreachable,
    Unusable,  // another version, service or wire configuration, or this side's token file is bad
  };

  std::string name;
  State state = State::Unreachable;
  std::string detail{};  // its load, or the problem; safe for a log line
};

// As in "wrong token".
std::string_view nameOf(AggregatorHealth::State state);

// One for each of `settings.aggregators`. All are tried at once. Each must match `wireConfig`, which is the rank's
// Runtime::wireConfig(), unless that is empty.
std::vector<AggregatorHealth> probeAggregators(const base::Settings& settings, std::string_view wireConfig,
                                               fabric::Time timeout = std::chrono::seconds(3));

}  // namespace weft::plugin
