// Finds out with probes whether a rail that answers heartbeats can carry traffic, and if not, why.
//
// On tcp the probes have a connection of their own. A probe that is stuck there holds up no heartbeat, and no other
// packet prompts TCP to repair its loss.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "link/rail/control_paths.h"
#include "link/rail/probe_train.h"
#include "link/rail/speed_test.h"

namespace weft::link {

class RailTest {
 public:
  struct Context {
    DeviceState& device;
    PeerBase& peer;
    RailTable& rails;
    ControlPaths& paths;
    RailMonitor& monitor;
    uint64_t lastTrain = 0;
  };

  // Without a hold-down, only the sizes of packets are tested.
  RailTest(Context& context, size_t rail, std::optional<Time> holdDown);
  RailTest(const RailTest&) = delete;
  RailTest& operator=(const RailTest&) = delete;
  ~RailTest();

  void onEcho(const ProbeEcho& echo) {
    if (train_.onEcho(echo)) context_.monitor.noteDelivery(currentRail(), device_.now());
  }
  // Returns the result once there is one.
  std::optional<Finding> advance(const PacketHeader& header);
  [[nodiscard]] bool mayLeaveADeadConnection() const { return ownPath_.connectedAt() && !train_.hasArrived(); }
  [[nodiscard]] bool isInHoldDown() const { return stage_ == Stage::HoldDown; }
  // Whether many probes in a row have passed.
  [[nodiscard]] bool hasLookedSound() const { return hasLookedSound_; }
  // Otherwise a fault that it finds is only a suspicion.
  [[nodiscard]] bool isConclusive() const;
  // The peer's control endpoint has moved.
  void reconnect();
  // What it would mean if the probe that is under way never arrived; nothing unless its size is what is being tested.
  [[nodiscard]] std::optional<Finding> sizeUnderTest() const;

 private:
  enum class Stage : uint8_t {
    Sizes,       // single probes that fill ever larger MTUs
    Loss,        // single probes in quick succession
    Speed,       // trains
    OtherSpeed,  // trains on a sound rail, to compare with
    HoldDown,    // single probes at leisure
  };

  void enter(Stage stage);
  void startTrain();
  std::optional<Finding> onArrived();
  std::optional<Finding> onLost();
  std::optional<Finding> afterLoss();
  std::optional<Finding> afterSpeed();
  std::optional<Finding> compareWith(double otherRate);
  std::optional<Finding> holdDown();
  [[nodiscard]] Finding lossOrSlowness() const;
  [[nodiscard]] double claimedShare() const;
  [[nodiscard]] size_t nextMtu() const;
  [[nodiscard]] size_t probeBytes(size_t mtu) const;
  [[nodiscard]] size_t currentRail() const { return stage_ == Stage::OtherSpeed ? other_ : rail_; }
  [[nodiscard]] double dataRate(size_t rail, uint64_t bytesBefore) const;

  Context& context_;
  DeviceState& device_ = context_.device;
  size_t rail_;
  std::optional<Time> holdDown_;
  Time startedAt_ = device_.now();
  ControlPath ownPath_;
  ProbeTrain train_{device_, rail_, context_.lastTrain};
  std::optional<Time> nextTrainAt_;

  Stage stage_ = Stage::Sizes;
  Time stageAt_ = startedAt_;
  size_t step_ = 0;  // trains that have arrived in this stage
  unsigned losses_ = 0;
  unsigned lossesInARow_ = 0;
  Time trainAt_{};
  unsigned slowInARow_ = 0;
  size_t arrivedInARow_ = 0;
  bool hasLookedSound_ = false;
  size_t passingMtu_ = 0;
  size_t lostMtu_ = 0;  // the largest that has been lost
  bool hasStartedOver_ = false;

  SpeedTest speed_;
  double rate_ = 0;
  bool wasUnsteady_ = false;
  bool mayBeSlow_ = false;  // though it has passed
  size_t other_ = 0;
  uint64_t deliveredBefore_ = 0;  // these two when the stage began
  uint64_t otherDeliveredBefore_ = 0;
};

}  // namespace weft::link
