#pragma once

#include <cstdint>
#include <map>

#include "cli/launch/channel.h"

namespace weft::cli {

// What rank 0 does about ranks that have not turned up in time.
enum class Absentees : uint8_t { EndTheRun, AreLeftOut };

// One rank's part of the connections that join all ranks to rank 0, apart from the network under test.
struct Star {
  int rank = 0;
  int size = 0;
  std::map<int, Channel> channels{};  // by the rank at the other end
};

}  // namespace weft::cli
