// The tasks that rank 0 gives a host, and its replies. Each task gets one reply.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/codec.h"
#include "cli/launch/message_socket.h"
#include "cli/net/memory_use.h"

namespace weft::cli {

// How long rank 0 waits beyond a task's limit, so that a host whose child process hangs can still report that.
inline constexpr Seconds kReplyMargin{2};

// What a host is allowed for starting CUDA or HIP, which is slow on one with many GPUs.
inline constexpr Seconds kGpuStartTime{30};

struct Task {
  enum class Kind : uint8_t {
    Heartbeat,  // nothing to do; it shows that rank 0 is alive
    ListNics,
    Listen,  // on the NIC named in `text`
    Run,     // a trial with the listener whose handle is in `text`
    Finish,  // `text` says what is wrong with the host, if anything; this one gets no reply
  };

  [[nodiscard]] Seconds time() const { return std::chrono::milliseconds(timeMs); }
  [[nodiscard]] Seconds patience() const { return std::chrono::milliseconds(patienceMs); }
  // The time that a host has for the task.
  [[nodiscard]] Seconds limit() const {
    return 4 * patience() + 3 * time() + (mayStartGpu ? kGpuStartTime : Seconds());
  }

  static void fields(auto& self, auto& io) {
    io(self.kind, self.text, self.leads, self.seed, self.marks, self.timeMs, self.patienceMs, self.hostMemory,
       self.mayStartGpu);
  }

  Kind kind = Kind::Heartbeat;
  std::string text{};
  bool leads = false;  // sends first
  uint64_t seed = 0;
  bool marks = true;  // see PassOptions
  uint32_t timeMs = 0;
  uint32_t patienceMs = 0;
  bool hostMemory = false;
  bool mayStartGpu = false;
};

struct NicInfo {
  static void fields(auto& self, auto& io) {
    io(self.name, self.subnet, self.speedMbps, self.filter, self.pciAddress, self.device, self.obstacleToGpu);
  }

  std::string name;
  std::string subnet;  // empty on fabrics without IP
  uint32_t speedMbps = 0;

  // These are for the host's own trials.
  std::string filter{};  // the value of WEFT_NICS that admits it alone
  std::string pciAddress{};
  uint32_t device = 0;
  std::string obstacleToGpu{};  // why there is no point in starting a GPU; empty if there is
};

struct Reply {
  static constexpr size_t kMaxNics = 128;

  static void fields(auto& self, auto& io) {
    io(self.host, self.error, self.nics, self.handle, self.memory, self.bitsPerSecond);
  }

  std::string host{};
  std::string error{};  // empty on success
  base::StaticVector<NicInfo, kMaxNics> nics{};
  std::string handle{};
  MemoryUse memory{};
  uint64_t bitsPerSecond = 0;  // as measured by this host, while it received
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
std::optional<Message> decoded(const std::optional<host::Frame>& frame) {
  if (!frame || frame->tag != kDataFrame) return std::nullopt;
  return base::Reader(std::as_bytes(std::span(frame->payload))).read<Message>();
}

}  // namespace weft::cli
