// Everything about one run that is decided before it starts. Left as they are, the fields describe tcp without faults.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/packing.h"
#include "fabric/fabric.h"
#include "fabric/gpus.h"
#include "sim/providers.h"
#include "sim/world.h"

namespace weft::sim {

enum class Layout : uint8_t {
  OneSubnet,      // every NIC reaches every other
  SubnetPerRail,  // NICs reach those of their plane, and the subnet says so
  RoutedPlanes,   // NICs reach those of their plane, and nothing says so
  NoIp,           // every NIC reaches every other; the bootstrap's TCP has a network of its own
};

struct NicPlan {
  size_t plane = 0;  // the switch that it is plugged into
  uint32_t trueMbps = 10'000;
  uint32_t reportedMbps = 10'000;
  Time delay = 10us;
};

struct HostPlan {
  std::vector<NicPlan> nics = std::vector<NicPlan>(1);
  size_t workers = 0;
  Protocol protocol = Protocol::Rdma;
  size_t eagerBytes = 1024;
  Time peerTimeout = 60s;
  fabric::Flushing flushing = fabric::Flushing::ByReading;
  bool driverFlushes = true;
  base::Packing packing = base::Packing::Off;
  size_t extraMemoryBytes = 0;  // in its Arena, beyond what its flows need
};

// What a provider may do without saying so in its traits.
struct Quirks {
  bool connects = true;             // posts are Busy until a connection stands; else they are taken, and fail later
  bool movesOnlyWhenPolled = true;  // else bytes land at any time
  bool sendsFinishEarly = true;     // an untagged send completes when it has left, not when it has arrived
  bool keysOutliveRegions = false;  // a write that was posted lands even if its region went before its first byte
  bool reusesAddresses = false;
  size_t copiedAtOnceBytes = 128;      // untagged sends up to this size are Finished
  size_t queueDepth = 256;             // pending sends and writes per endpoint
  Time givesUpAfter{};                 // a transfer that is blocked for this long fails; zero for never
  Time staysStuckFor{};                // at most this long after healing, on top of TCP's usual back-off
  Time workersLagBy{};                 // at most, until an immediate is queued or a checksum is worked out
  Time carrierLagsBy{};                // between the start or end of a loud cut and nicsWithoutCarrier saying so
  size_t endpointsToSpare = SIZE_MAX;  // a host with this many has a supply that is Low
  size_t endpointsAtMost = SIZE_MAX;   // and with this many, Critical
  bool lossEndsAPath = false;          // once a message has been given up, that endpoint never reaches that one again
  bool peersLie = false;               // for fuzzing: a transfer that misses its target is not the sender's fault
  // These three break the contract, for the self-tests of the checks.
  bool fenceLeaks = false;         // a destroyed endpoint still accepts writes
  bool readsFlushNothing = false;  // a read does not make the NIC's writes visible to the GPU
  bool breaksOrder = false;        // 128 bytes land in any order, whatever the traits say
  // These two stand for a broken NIC.
  bool readsFail = false;
  bool taggedReceivesFail = false;  // while their sends succeed
};

// Chances per operation, until the network heals.
struct Hazards {
  double delay = 0;  // of a transfer, which lets others overtake it
  double loss = 0;
  double duplicate = 0;
  double busyBurst = 0;  // an endpoint answers Busy for a while
  double shortPoll = 0;  // a poll holds back completions
  double brokenConnection = 0;
  double falseFailure = 0;     // a transfer arrives, yet completes with an error
  double refusedEndpoint = 0;  // openEndpoint fails
  double refusedRegistration = 0;
  double callerPause = 0;
  double uncheckedWrite = 0;  // a worker leaves it to the caller
};

struct Fault {
  enum class Kind : uint8_t {
    LoudCut,    // of one NIC, as are the next three; posts through it fail
    SilentCut,  // packets vanish without any error
    OutboundCut,
    InboundCut,
    Outage,             // of all the host's NICs
    BootstrapReset,     // the host's bootstrap sockets break
    BootstrapBlackout,  // its bootstrap sockets pass nothing
    Stop,               // as by SIGSTOP
    Kill,
    PowerOff,  // a kill in which no socket is closed, so the peers get only silence
    Exit,      // closes its comms, lingers until drained, and ends
    // The rest are gray faults of one NIC.
    SmallMtu,  // a larger transfer blocks its connection, or is lost where there is none
    Loss,      // shows as the wait for a retransmission
    Corruption,
    Slowness,
    Flapping,  // a silent cut for the first half of each period
    LoudFlapping,
    DyingConnections,  // for good and in mid-message; only with cheapEndpoints
  };
  enum class Direction : uint8_t { Both, Outbound, Inbound };
  static constexpr size_t kEveryNic = SIZE_MAX;

  Kind kind = Kind::SilentCut;
  size_t host = 0;
  size_t nic = 0;
  Time start{};
  Time length{};
  bool waitsForLanding = false;  // begins at the first landing of bulk data after `start`; its end stays put
  bool lasts = false;            // for ever, whatever `length` and `healsAt` say
  // The rest are for gray faults.
  Direction direction = Direction::Both;
  size_t aboveBytes = 0;  // smaller transfers are spared
  double chance = 1;      // of a loss, damage or death, for each message or piece
  size_t slowdown = 1;
  Time period = 1s;

  [[nodiscard]] bool isGray() const { return kind >= Kind::SmallMtu; }
  bool operator==(const Fault&) const = default;
};

struct MessagePlan {
  int tag = 0;
  size_t bytes = 0;
  size_t room = 0;  // the receive buffer's size
  // These two apply only if the traits say takesGpuMemory.
  std::optional<int> sourceGpu{};
  std::optional<int> targetGpu{};
};

// How one end of a flow behaves.
struct CallerPlan {
  enum class Registers : uint8_t { ItsBuffers, EachBuffer, AllHostMemory, Nothing };
  enum class Ending : uint8_t {
    Finish,  // closes when its own requests are done
    Abort,   // deregisters, frees and closes after `quitsAfter` requests, or at `quitsAt` if that is sooner
    Close,   // the same without deregistering
  };

  size_t host = 0;
  Time start{};
  size_t window = 8;  // groups in flight
  Time pace{};        // the longest wait between two posts
  Registers registers = Registers::ItsBuffers;
  Ending ending = Ending::Finish;
  size_t quitsAfter = 0;
  Time quitsAt{};
  bool waitsForLanding = false;   // quits instead when, after `quitsAt`, bulk data lands
  bool pollsHostBuffers = false;  // marks its receives as polled, as NCCL does for LL and LL128
};

enum class Content : uint8_t {
  Noise,
  Floats,
  PartlyBlank,  // noise, with long stretches of what the receive buffer holds already
};

// One connection and all that is sent over it.
struct FlowPlan {
  CallerPlan sender;
  CallerPlan receiver;
  std::vector<std::vector<MessagePlan>> groups;
  Content content = Content::Noise;
};

struct Scenario {
  uint64_t seed = 0;
  Layout layout = Layout::SubnetPerRail;
  fabric::Traits traits = traitsOf(Provider::Tcp);
  Quirks quirks;
  Hazards hazards;
  std::vector<HostPlan> hosts{2};
  std::vector<FlowPlan> flows;
  std::vector<Fault> faults;
  Time healsAt{};         // hazards end here, and so have all faults that ever end
  bool endsIdle = false;  // with checkNothingPilesUp

  // The host that a lasting fault leaves without a rail that can deliver.
  [[nodiscard]] std::optional<size_t> strandedHost() const;
  // How much longer than otherwise a wait may take, since only the peer timeout ends it.
  [[nodiscard]] Time timeToGiveUp() const;
};

Scenario drawScenario(uint64_t seed);
std::string describe(const Scenario& scenario);

}  // namespace weft::sim
