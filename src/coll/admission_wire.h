// The messages between a rank and an aggregator's TCP port. Each starts with a Preamble.
#pragma once

#include <compare>
#include <string>

#include "base/static_vector.h"
#include "coll/hmac.h"
#include "coll/protocol.h"
#include "coll/shards.h"
#include "stats/identity.h"

namespace weft::coll {

struct Nonce {
  uint64_t high = 0;
  uint64_t low = 0;

  auto operator<=>(const Nonce&) const = default;
  static void fields(auto& self, auto& io) { io(self.high, self.low); }
};

// One for each token that is valid during a rotation.
inline constexpr size_t kMaxProofs = 2;
using Proofs = base::StaticVector<Digest, kMaxProofs>;

// See proof.h.
template <class Message>
struct Proven {
  Message message;
  Proofs proofs{};

  static void fields(auto& self, auto& io) { io(self.message, self.proofs); }
};

struct AdmissionRequest {
  enum class Purpose : uint8_t {
    Reduce,
    Watch,  // reserve nothing, and keep the socket open until stopping
    Probe,  // reserve nothing, and tell the load
  };

  Purpose purpose = Purpose::Reduce;
  uint64_t group = 0;
  uint32_t epoch = 0;
  uint32_t ranks = 1;
  uint32_t shardLimit = 0;  // the smallest that the group can work with
  uint32_t slots = 0;       // for a group that is running, the most that it has had
  stats::Identity sender{};
  Nonce nonce{};
  Nonce challenge{};  // from an earlier reply; any other value gets a Challenge

  static void fields(auto& self, auto& io) {
    io(self.purpose, self.group, self.epoch, self.ranks, self.shardLimit, self.slots, self.sender, self.nonce,
       self.challenge);
    io.require(self.purpose <= Purpose::Probe && self.ranks >= 1 && self.ranks <= kMaxRanks &&
               self.shardLimit <= kMaxShardLimit && self.slots <= kMaxSlots);
  }
};

// Only Accepted comes with a proof. The others tell only about their own socket, which a forger could also reset.
struct AdmissionReply {
  enum class Kind : uint8_t { Accepted, Challenge, WrongToken, Stopping, Refused };

  Kind kind = Kind::Refused;
  AggregatorId aggregator = kNoAggregator;
  uint64_t reducerBytes = 0;  // reserved for the group; for a probe, those that are free
  Handle handle{};            // where the group's reducer listens
  uint32_t groups = 0;        // for a probe
  std::string wireConfig{};   // for a probe: describes what a rank must match to connect to a reducer
  Nonce challenge{};
  std::string refusal{};

  static void fields(auto& self, auto& io) {
    io(self.kind, self.aggregator, self.reducerBytes);
    io.raw(self.handle.data(), self.handle.size());
    io(self.groups, self.wireConfig, self.challenge, self.refusal);
    io.require(self.kind <= Kind::Refused && self.aggregator != kNoAggregator);
  }
};

}  // namespace weft::coll
