// Sends trains of probes, one at a time, and tells from the peer's echoes what became of each.
#pragma once

#include <cstddef>
#include <cstdint>

#include "link/device_state.h"
#include "link/rail/control_path.h"
#include "link/rail/rail_monitor.h"

namespace weft::link {

class ProbeTrain {
 public:
  enum class State : uint8_t { UnderWay, Arrived, Lost };

  // `lastNumber` counts the trains of all tests of one peer.
  ProbeTrain(DeviceState& device, size_t test, uint64_t& lastNumber)
      : device_(device), test_(static_cast<uint8_t>(test)), lastNumber_(lastNumber) {}

  // A train of several packets is led by a small one, from whose arrival the peer times the others.
  void start(size_t packets, size_t packetBytes);
  // Posts as much as the path takes. True if it should be tried again at the next poll.
  bool post(ControlPath& path, const PacketHeader& header);
  // True if more of the train has arrived.
  bool onEcho(const ProbeEcho& echo);

  // It is lost if it has made no progress although heartbeats that left `margin` later have crossed the same rail. A
  // slow peer or a long queue delays those as well.
  [[nodiscard]] State state(Time heardUpTo, Time margin) const;
  [[nodiscard]] bool wasPosted() const { return posted_ > 0; }
  [[nodiscard]] bool hasArrived() const { return echo_.arrived >= count_; }
  // Once it has arrived: how long that took, and for how many bytes.
  [[nodiscard]] Time duration() const { return std::max<Time>(1us, std::chrono::microseconds(echo_.microseconds)); }
  [[nodiscard]] size_t bytes() const { return (count_ - 1) * packetBytes_; }

 private:
  DeviceState& device_;
  uint8_t test_;
  uint64_t& lastNumber_;
  size_t packetBytes_ = 0;
  size_t count_ = 0;
  size_t posted_ = 0;
  ProbeEcho echo_;
  Time progressAt_{};
};

}  // namespace weft::link
