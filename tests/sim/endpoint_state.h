#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "sim/domain.h"

namespace weft::sim {

// The wire's record of an endpoint. It outlives the Endpoint object, since transfers go on arriving.
struct EndpointState {
  struct Receive {
    fabric::Buffer space;
    fabric::Operation* operation = nullptr;
    uint64_t tag = 0;
  };

  // One that the start of a message has taken, whose rest has not come.
  struct HeldReceive {
    Receive receive;
    size_t transfer = 0;
    size_t fromHost = 0;
    Time since{};
  };

  size_t id = 0;
  Domain* domain = nullptr;
  Link* link = nullptr;
  fabric::Address address;
  bool open = true;
  bool isClosingLate = false;  // its Endpoint is gone, yet it is open
  bool takesWrites = false;
  bool inheritedAddress = false;  // so it may get what was meant for an earlier endpoint
  std::set<size_t> lostPeers;     // by endpoint id; see Quirks::lossEndsAPath
  size_t pendingPosts = 0;
  std::map<size_t, size_t> pendingPostsTo;  // by endpoint id, in its place if the traits say queuePerPeer
  Time busyUntil{};
  std::deque<Receive> receives;
  std::vector<Receive> taggedReceives;
  std::vector<HeldReceive> held;
  std::deque<std::vector<std::byte>> unexpected;

  // Hands an untagged message to the oldest receive, or keeps it for the next.
  void deliver(std::span<const std::byte> message);
  void post(const Receive& receive);
  std::optional<Receive> takeTagged(uint64_t tag);
  std::optional<Receive> takeHeld(size_t transfer);
  void complete(fabric::Operation* operation, size_t value, int error, uint32_t checksum = 0) const;
  void close();
};

}  // namespace weft::sim
