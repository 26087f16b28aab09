// Finds the rails of a routed network. A rail that has never answered tries the peer's free NICs in turn.
#pragma once

#include <cstddef>
#include <optional>

#include "link/rail/rail_table.h"

namespace weft::link {

class PathSearch {
 public:
  PathSearch(const DeviceState& device, RailTable& rails) : device_(device), rails_(rails) {}

  void start() { turnAt_ = device_.now(); }
  // Returns the rails that now lead to another NIC.
  RailMask tick();
  // Points a rail back along the way that the peer's heartbeat came, and returns it. A rail is proven by an echo, which
  // needs a working rail back; two ends that each searched alone might never both be right in the same turn.
  std::optional<size_t> followBack(const Heartbeat& heartbeat);

 private:
  const DeviceState& device_;
  RailTable& rails_;
  size_t turn_ = 0;
  Time turnAt_{};
};

}  // namespace weft::link
