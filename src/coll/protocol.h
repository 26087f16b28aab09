// What CollNet's two sets of messages share: those of a group (wire.h) and those for admission (admission_wire.h).
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/codec.h"
#include "base/try.h"

namespace weft::coll {

// Covers wire.h and admission_wire.h. Preamble carries it.
inline constexpr uint16_t kCollVersion = 5;

// A random number, since ranks may know one aggregator by different addresses.
using AggregatorId = uint64_t;
inline constexpr AggregatorId kNoAggregator = 0;

inline constexpr const char* kToldToStop = "it was told to stop";

// What ranks and aggregators call a group, in logs and statistics.
inline std::string nameOfGroup(uint64_t group) { return base::format("{:016x}", group); }

// Also ends a CollHandle.
struct Preamble {
  static constexpr uint32_t kMagic = 0x47474157;  // "WAGG"
  uint32_t magic = kMagic;
  uint16_t version = kCollVersion;

  static void fields(auto& self, auto& io) {
    io(self.magic, self.version);
    io.require(self.magic == kMagic);
  }
};

template <class... Parts>
std::vector<std::byte> encode(const Parts&... parts) {
  std::vector<std::byte> bytes(base::encodedBytes(parts...));
  base::Writer writer(bytes);
  writer(parts...);
  return bytes;
}

// For a message that starts with a Preamble. `reader` is "rank" or "aggregator", for the error.
template <class Message>
Result<Message> decodeWithPreamble(std::span<const std::byte> bytes, const char* reader, const char* ifMalformed) {
  base::Reader in(bytes);
  if (const auto preamble = in.read<Preamble>(); preamble && preamble->version != kCollVersion) {
    return fail(Status::InvalidUsage,
                "it speaks version {} of the CollNet protocol, and this {} version {}; install one release of Weft "
                "everywhere",
                preamble->version, reader, kCollVersion);
  }
  if (std::optional<Message> message = in.read<Message>()) return *std::move(message);
  return failure(Status::RemoteError, ifMalformed);
}

}  // namespace weft::coll
