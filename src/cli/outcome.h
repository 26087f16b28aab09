#pragma once

#include <cstdint>

namespace weft::cli {

// How a command ends that has not failed. The value is the program's exit status.
enum class Outcome : uint8_t {
  Success = 0,
  Degraded = 3,  // it has found and printed faults with which a job can still run
};

}  // namespace weft::cli
