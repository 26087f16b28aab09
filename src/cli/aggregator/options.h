#pragma once

#include "plugin/aggregator.h"

namespace weft::cli {

struct AggregatorOptions {
  plugin::AggregatorOptions service;
  bool json = false;
  bool verbose = false;
};

}  // namespace weft::cli
