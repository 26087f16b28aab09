// weft aggregator: reduces for other hosts' ranks until it is told to stop, or asks running ones how they are.
#pragma once

#include <string_view>

#include "cli/aggregator/options.h"
#include "weft/status.h"

namespace weft::cli {

// In the first line of output, this comes before the address. Scripts wait for it.
inline constexpr std::string_view kListeningOn = "listening on ";

Result<void> run(const AggregatorOptions& options);

}  // namespace weft::cli
