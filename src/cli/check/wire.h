// What rank 0 tells a host to do, and what it hears back. Each order gets one answer.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/codec.h"
#include "cli/clock.h"
#include "cli/launch/channel.h"

namespace weft::cli {

// What rank 0 allows beyond an order's limit, so that a host whose probe has hung can still say so.
inline constexpr Seconds kAnswerMargin{2};

struct Order {
  enum class Kind : uint8_t {
    Wait,    // it only shows that rank 0 lives
    Survey,  // list your NICs
    Listen,  // on the NIC named in `text`
    Run,     // a trial with the listener whose handle is in `text`
    Finish,  // `text` says what is wrong with your host, if anything; this one needs no answer
  };

  [[nodiscard]] Seconds time() const { return std::chrono::milliseconds(timeMs); }
  [[nodiscard]] Seconds patience() const { return std::chrono::milliseconds(patienceMs); }
  // For carrying it out.
  [[nodiscard]] Seconds limit() const { return 4 * patience() + 3 * time(); }

  static void fields(auto& self, auto& io) {
    io(self.kind, self.text, self.leads, self.seed, self.timeMs, self.patienceMs);
  }

  Kind kind = Kind::Wait;
  std::string text{};
  bool leads = false;  // sends first
  uint64_t seed = 0;
  uint32_t timeMs = 0;
  uint32_t patienceMs = 0;
};

struct NicFacts {
  static void fields(auto& self, auto& io) { io(self.name, self.subnet, self.speedMbps); }

  std::string name;
  std::string subnet;  // empty on fabrics without IP
  uint32_t speedMbps = 0;
};

struct Answer {
  static constexpr size_t kMaxNics = 128;

  static void fields(auto& self, auto& io) { io(self.host, self.error, self.nics, self.handle, self.bitsPerSecond); }

  std::string host{};
  std::string error{};  // empty on success
  base::StaticVector<NicFacts, kMaxNics> nics{};
  std::string handle{};
  uint64_t bitsPerSecond = 0;  // that arrived here
};

template <class Message>
std::string encoded(const Message& message) {
  std::string bytes(size_t{64} << 10, '\0');
  base::Writer writer(std::as_writable_bytes(std::span(bytes)));
  writer(message);
  bytes.resize(bytes.size() - writer.rest().size());
  return bytes;
}

template <class Message>
std::optional<Message> decoded(const std::optional<Frame>& frame) {
  if (!frame || frame->kind != Frame::Kind::Data) return std::nullopt;
  return base::Reader(std::as_bytes(std::span(frame->payload))).read<Message>();
}

}  // namespace weft::cli
