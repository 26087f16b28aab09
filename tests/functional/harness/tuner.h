#pragma once

#include <cstddef>
#include <string>

namespace weft::functional {

// Asks the plugin's tuner, as NCCL would for the communicator that this thread has just started the net for, about an
// all-gather on 16 ranks. Returns the protocols that it leaves on, as in "LL,Simple".
std::string protocolsLeftByTuner(int netAbi, size_t nodes);

}  // namespace weft::functional
