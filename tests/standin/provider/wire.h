// What stand-in NICs say to each other, in UDP datagrams.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

namespace weft::standin {

inline constexpr size_t kPacketBytes = 8192;

// An endpoint's address. cxi's has only the first 8 bytes, so a new endpoint can have that of a closed one.
struct Name {
  uint32_t ip = 0;    // these two in network order
  uint16_t port = 0;  // of its NIC
  uint16_t number = 0;
  uint64_t life = 0;

  auto operator<=>(const Name&) const = default;  // NOLINT(modernize-use-nullptr): it misreads the comparison
};

enum class Kind : uint8_t { Send, Tagged, Write, Read };
enum class Answer : uint8_t { None, Taken, NotReady, NoEndpoint, UnknownInitiator, BadKey };

// Each packet of a transfer is answered with its own header. Those of a read bring the bytes back.
struct Header {
  Name from;
  Name to;
  uint64_t transfer = 0;
  uint64_t oldestTransfer = 0;  // earlier ones between these two endpoints are over
  uint64_t bytes = 0;
  uint64_t keyOrTag = 0;
  uint64_t address = 0;
  uint64_t data = 0;   // of a write; in the answer to a read, the bytes that it brings
  int64_t sentAt = 0;  // on the sender's clock
  uint32_t packet = 0;
  Kind kind = Kind::Send;
  Answer answer = Answer::None;
  bool hasData = false;
  bool ordered = false;

  [[nodiscard]] uint32_t packets() const {
    return bytes == 0 ? 1 : static_cast<uint32_t>((bytes - 1) / kPacketBytes + 1);
  }
  [[nodiscard]] size_t offset() const { return packet * kPacketBytes; }
  [[nodiscard]] size_t packetBytes() const { return bytes - offset() < kPacketBytes ? bytes - offset() : kPacketBytes; }
};

struct Packet {
  Header header;
  std::byte payload[kPacketBytes];
};

}  // namespace weft::standin
