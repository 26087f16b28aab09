#pragma once

#include <vector>

#include "plugin/aggregator.h"

namespace weft::cli {

struct AggregatorOptions {
  plugin::AggregatorOptions service;
  std::vector<base::HostPort> probed;  // if there are any, it serves nothing
  bool json = false;
  bool verbose = false;
};

}  // namespace weft::cli
