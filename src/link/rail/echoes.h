// What has arrived from one peer on each of its rails. Our heartbeats tell it that.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "link/timing.h"
#include "link/wire.h"

namespace weft::link {

class Echoes {
 public:
  // False if that round has been heard on that rail before.
  bool note(const Heartbeat& heartbeat, Time now) {
    Rail& rail = rails_[heartbeat.rail];
    if (heartbeat.round <= rail.echo.round) return false;
    rail.echo.round = heartbeat.round;
    rail.heardAt = now;
    rail.nic = heartbeat.toNic;
    count_ = std::max<size_t>(count_, heartbeat.rail + 1U);
    return true;
  }

  // The header that names the rail may be the damaged part, so that must be a rail which leads to this NIC.
  bool noteDamage(size_t rail, size_t nic) {
    if (rail >= count_ || rails_[rail].nic != nic) return false;
    ++rails_[rail].echo.damaged;
    return true;
  }

  // True if this packet completes its train.
  bool note(const Probe& probe, Time now) {
    Train& train = trains_[probe.test];
    if (probe.train < train.echo.train) return false;
    if (probe.train > train.echo.train) train = {{probe.test, 0, probe.train, 0}, now, now};
    train.latestAt = now;
    train.echo.microseconds = static_cast<uint32_t>((now - train.firstAt) / 1us);
    return train.echo.arrived < probe.count && ++train.echo.arrived == probe.count;
  }

  void fillIn(Heartbeat& heartbeat, Time now) const {
    constexpr Time kTrainsKeptFor = 2s;
    for (size_t rail = 0; rail < count_; ++rail) {
      const int64_t held = std::min<int64_t>((now - rails_[rail].heardAt) / 1us, UINT32_MAX);
      heartbeat.echoes.push(rails_[rail].echo).heldMicroseconds = static_cast<uint32_t>(held);
    }
    for (const Train& train : trains_) {
      if (now - train.latestAt < kTrainsKeptFor) heartbeat.probeEchoes.push(train.echo);
    }
  }

 private:
  struct Rail {
    RailEcho echo;
    Time heardAt{};
    size_t nic = fabric::kMaxNics;  // ours
  };
  struct Train {
    ProbeEcho echo;
    Time firstAt{};
    Time latestAt{};
  };

  std::array<Rail, kMaxRails> rails_{};
  size_t count_ = 0;
  std::array<Train, kMaxRails> trains_{};
};

}  // namespace weft::link
