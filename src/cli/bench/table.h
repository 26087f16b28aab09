// The benchmark's results for people. Column widths do not depend on the figures, so rows can appear one by one.
#pragma once

#include <string>

#include "cli/bench/report.h"

namespace weft::cli {

std::string tableHeading(const BenchReport& report);
std::string tableRow(const BenchReport& report, const BenchRow& row);
std::string tableFooter();

}  // namespace weft::cli
