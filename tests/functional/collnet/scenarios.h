// What every file of CollNet scenarios needs.
#pragma once

#include "functional/collnet/collective.h"
#include "functional/collnet/job.h"
#include "functional/harness/options.h"
#include "functional/scenarios/scenario.h"

namespace weft::functional {

// Adds one scenario on embedded reducers, and one on two aggregators.
void addForBothReducers(Scenarios& scenarios, const std::string& name, int ranks, Mode modes, void (*run)(Job&),
                        Load load = Load::Light);

}  // namespace weft::functional
