// Judges the rails that answer heartbeats by what they deliver: decides which are tested when, and acts on the results.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "link/rail/heartbeats.h"
#include "link/rail/rail_history.h"
#include "link/rail/rail_test.h"
#include "link/rail/wait_watch.h"

namespace weft::link {

class RailTester {
 public:
  RailTester(DeviceState& device, PeerBase& peer, RailTable& rails, ControlPaths& paths, Heartbeats& heartbeats,
             RailHistory& history)
      : device_(device),
        rails_(rails),
        heartbeats_(heartbeats),
        history_(history),
        context_{device, peer, rails, paths, heartbeats.monitor()} {}

  // ---- Evidence from traffic.

  // How long the oldest of the control packets that have just been acknowledged had waited.
  void noteWait(Time wait) { waits_.note(wait); }
  void noteLaneWait(Time wait, size_t bytes) { laneWaits_.note(wait, bytes); }
  // How long a lane may deliver nothing, on top of what is usual for it.
  [[nodiscard]] Time stallThreshold(size_t rail) const;
  // A lane has exceeded that, or control packets do not get through. The rail leaves use if there is another.
  void onStall(size_t rail);
  void onDamage(size_t rail, uint32_t count);

  // ---- Its tests.

  [[nodiscard]] bool isTesting() const { return testing_.any(); }
  void onEcho(const ProbeEcho& echo);
  void onSilent(size_t rail, bool hasCarrier);
  void onPeerMoved(size_t rail);
  void tick();
  void advance(const PacketHeader& header);
  void stopAll();

 private:
  struct Record {
    std::unique_ptr<RailTest> test;
    Time seemedFastAt{};
    bool stalled = false;   // that is why it has left use
    Time extraStallTime{};  // earned by stalls for which its test found no cause
    Time extraStallTimeAt{};
    size_t silencedByMtu = 0;
    unsigned unsurePasses = 0;  // in a row
    base::Backoff testsInUse{1s, 32s};
  };

  void takeOut(size_t rail);
  // Has a rail tested while it stays in use.
  void testInUse(size_t rail);
  void testIfWorse();
  [[nodiscard]] bool stripesShowItSound(size_t rail) const;
  [[nodiscard]] bool keepsSeemingSlow(size_t rail) const;
  [[nodiscard]] bool seemsSlow(size_t rail) const;
  void start(size_t rail);
  void stop(size_t rail);
  void onPassed(size_t rail, bool isUnsure);
  void onFailed(size_t rail, const Finding& finding);

  DeviceState& device_;
  RailTable& rails_;
  Heartbeats& heartbeats_;
  RailHistory& history_;
  RailTest::Context context_;
  WaitWatch waits_;
  WaitWatch laneWaits_;
  std::array<Record, kMaxRails> records_;
  RailMask testing_;
};

}  // namespace weft::link
