// What every file of one-sided scenarios needs.
#pragma once

#include "functional/harness/options.h"
#include "functional/one_sided/cases.h"
#include "functional/scenarios/process.h"
#include "functional/scenarios/scenario.h"

namespace weft::functional {

// Adds NAME/v11, NAME/v13 and NAME/v14.
inline void addForEachTable(Scenarios& scenarios, std::string_view name, int ranks, Mode modes,
                            const std::function<void(Rank&)>& run, Load load = Load::Light) {
  for (const int abi : kOneSidedAbis) scenarios.push_back({text(name, "/v", abi), ranks, modes, run, load, abi});
}

}  // namespace weft::functional
