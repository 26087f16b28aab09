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
    Survey,
    TryAggregators,  // `text` is the host's own Reply::wireConfig
    Listen,          // on the NIC named in `text`
    Run,             // a trial with the listener whose handle is in `text`
    // `text` says what is wrong with the host, if anything. These two get no reply.
    Finish,
    FinishDegraded,
  };

  [[nodiscard]] Seconds time() const { return std::chrono::milliseconds(timeMs); }
  [[nodiscard]] Seconds patience() const { return std::chrono::milliseconds(patienceMs); }
  // The time that a host has for the task.
  [[nodiscard]] Seconds limit() const {
    return 4 * patience() + 3 * time() + (mayStartGpu ? kGpuStartTime : Seconds());
  }

  static void fields(auto& self, auto& io) {
    io(self.kind, self.text, self.leads, self.seed, self.marks, self.partnerTcpAddress, self.timeMs, self.patienceMs,
       self.hostMemory, self.mayStartGpu);
  }

  Kind kind = Kind::Heartbeat;
  std::string text{};
  bool leads = false;  // sends first
  uint64_t seed = 0;
  bool marks = true;  // see PassOptions
  std::string partnerTcpAddress{};
  uint32_t timeMs = 0;
  uint32_t patienceMs = 0;
  bool hostMemory = false;
  bool mayStartGpu = false;
};

struct NicInfo {
  static void fields(auto& self, auto& io) {
    io(self.name, self.subnet, self.speedMbps, self.mtu, self.hasCarrier, self.tcpAddress, self.filter, self.pciAddress,
       self.device, self.obstacleToGpu);
  }

  std::string name;
  std::string subnet;  // empty on fabrics without IP
  uint32_t speedMbps = 0;
  uint32_t mtu = 0;  // zero if unknown
  bool hasCarrier = true;
  std::string tcpAddress{};  // empty unless its data goes over tcp

  // These are for the host's own trials.
  std::string filter{};  // the value of WEFT_NICS that admits it alone
  std::string pciAddress{};
  uint32_t device = 0;
  std::string obstacleToGpu{};  // why there is no point in starting a GPU; empty if there is
};

struct UnusableNic {
  static void fields(auto& self, auto& io) { io(self.name, self.why); }

  std::string name;
  std::string why;
};

// Something that should be the same on all hosts.
struct Fact {
  // What comes of a difference.
  enum class Weight : uint8_t {
    Minor,    // a job can run
    Fatal,    // a job may fail or hang
    Refused,  // the plugin does not even connect
  };

  static void fields(auto& self, auto& io) { io(self.name, self.value, self.weight, self.isVersion); }

  std::string name;
  std::string value;
  Weight weight = Weight::Minor;
  bool isVersion = false;
};

// How a trial failed. A later one says more than an earlier one.
enum class Symptom : uint8_t { None, OnlySmall, NoConnection, Firewall, OneWayFirewall, WrongData };

struct Reply {
  static constexpr size_t kMaxNics = 128;
  static constexpr size_t kMaxFacts = 32;
  static constexpr size_t kMaxWarnings = 16;

  static void fields(auto& self, auto& io) {
    io(self.host, self.network, self.error, self.symptom, self.nics, self.unusable, self.facts, self.warnings,
       self.usesAggregators, self.wireConfig, self.handle, self.memory, self.bitsPerSecond, self.lossPpm);
  }

  std::string host{};
  std::string network{};  // the same for all ranks in one network namespace of one machine
  std::string error{};    // empty on success
  Symptom symptom = Symptom::None;

  base::StaticVector<NicInfo, kMaxNics> nics{};
  base::StaticVector<UnusableNic, kMaxNics> unusable{};
  base::StaticVector<Fact, kMaxFacts> facts{};
  base::StaticVector<std::string, kMaxWarnings> warnings{};  // of the plugin's start
  bool usesAggregators = false;
  std::string wireConfig{};  // what they must match

  std::string handle{};
  MemoryUse memory{};
  uint64_t bitsPerSecond = 0;  // as measured by this host, while it received
  uint32_t lossPpm = 0;        // of what this host sent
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
