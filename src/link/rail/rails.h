// The rails from this device to one peer, and their health.
//
// Each side keeps its own rails and judges only its own direction, so the two never have to agree.
#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "link/device.h"
#include "link/rail/control_path.h"
#include "link/rail/pairing.h"
#include "link/rail/rail_monitor.h"
#include "stats/counters.h"

namespace weft::link {

using RailSet = std::bitset<kMaxRails>;

// How closely the rails are to be watched.
enum class Watch : uint8_t {
  None,   // no comm is open: only answer
  Calm,   // nothing is in flight
  Close,  // something is in flight
};

class Rails {
 public:
  Rails(Device& device, PeerBase& peer) : device_(device), peer_(peer) {}

  // `remote` outlives this object.
  void open(const PeerInfo& remote);

  [[nodiscard]] size_t count() const { return paths_.size(); }
  [[nodiscard]] const Path& path(size_t rail) const { return paths_[rail]; }
  [[nodiscard]] bool isUp(size_t rail) const { return rails_[rail].up; }
  [[nodiscard]] Time changedAt(size_t rail) const { return rails_[rail].changedAt; }
  [[nodiscard]] uint32_t speedMbps(size_t rail) const;
  [[nodiscard]] std::string describe(size_t rail) const;
  [[nodiscard]] std::string describeAll() const;
  [[nodiscard]] bool hasReached(const base::IpAddress& address) const;
  [[nodiscard]] bool hasReachedAny() const;

  // Whether every rail has answered or been skipped.
  [[nodiscard]] bool settled() const { return settled_; }
  // The rail for control packets, if any is up.
  [[nodiscard]] std::optional<size_t> preferred() const { return preferred_; }
  // That one, or during an outage one that has worked before.
  [[nodiscard]] size_t likeliest() const;
  [[nodiscard]] ControlPath& controlPath(size_t rail) { return rails_[rail].controlPath; }
  [[nodiscard]] const RailMonitor& echoes() const { return echoes_; }
  [[nodiscard]] Time silence() const { return silentSince_ ? device_.now() - *silentSince_ : Time{}; }
  [[nodiscard]] Time lastHeardAt() const { return lastHeardAt_; }
  // Why the last probe could not even be tried, if so.
  [[nodiscard]] const std::string& obstacle() const { return obstacle_; }
  // Whether the peer has lately been trying to bring a rail up.
  [[nodiscard]] bool probedByPeer() const;
  [[nodiscard]] bool hurried() const { return hurried_; }
  // All are up, and neither side waits for a heartbeat.
  [[nodiscard]] bool isIdle() const { return !hurried_ && !answerDue_ && !silentSince_ && !hasBeatsDue() && allUp(); }
  [[nodiscard]] stats::RailCounters& counters(size_t rail) { return rails_[rail].counters; }
  void measure(size_t rail, stats::Rail& into) const;

  // Heartbeats can queue behind data for long, but then that data shows that the rail and the peer are alive.
  void noteDelivery(size_t rail, size_t bytes) {
    rails_[rail].counters.deliveredBytes += bytes;
    echoes_.noteDelivery(rail, device_.now());
    noteLife();
  }
  void noteLife() {
    if (silentSince_) silentSince_ = device_.now();
  }
  void noteRate(size_t rail, double bytesPerSecond) { rails_[rail].rate = bytesPerSecond; }
  void onHeartbeat(const Heartbeat& heartbeat);

  // Returns the rails that have just been given up.
  RailSet tick(Watch watch);
  // A packet that was cut off half way keeps its receive buffer for as long as its connection hangs.
  void replaceBuffersOf(RailSet lost);
  [[nodiscard]] bool hasBeatsDue() const { return beatsDue_.any(); }
  void sendBeats(const PacketHeader& header);

 private:
  struct Rail {
    ControlPath controlPath;
    bool up = false;
    bool reported = false;    // its being down has been warned of
    uint64_t firstRound = 0;  // only an echo of this round or a later one brings it up
    Time changedAt{};
    Time probedAt{};
    double rate = 0;
    stats::RailCounters counters;
  };

  void followBack(const Heartbeat& heartbeat);
  RailSet giveUpSilentRails();
  void takeDown(size_t rail);
  void bringUp(size_t rail);
  void probeDownRails();
  [[nodiscard]] bool probeIsDue(size_t rail) const;
  void probe(size_t rail);
  void startOver(size_t rail);
  Result<void> openSharedOutlet(size_t rail);
  Result<void> openOwnOutlet(size_t rail);
  void avoidCloggedExits();
  void reportStragglers();
  void choosePreferred();
  [[nodiscard]] Time calmForLoad() const;
  void scheduleRound(Watch watch);
  void startRound(bool asking);
  void beatOnAll();
  [[nodiscard]] bool allUp() const;

  Device& device_;
  PeerBase& peer_;
  const PeerInfo* remote_ = nullptr;
  std::vector<Path> paths_;
  std::array<Rail, kMaxRails> rails_;
  std::optional<size_t> preferred_;
  bool settled_ = false;
  int64_t exitsReplaced_ = 0;
  size_t turn_ = 0;
  Time turnAt_{};
  std::string obstacle_;

  RailMonitor echoes_;
  std::array<uint64_t, kMaxRails> heard_{};  // of the peer's rounds, by its rails
  Time lastHeardAt_{};
  Time probeHeardAt_{};
  Time peersCalm_{};
  Time roundAt_{};
  Time askedAt_{};
  Time answeringSince_{};
  std::optional<Time> silentSince_;  // the first unanswered round
  RailSet beatsDue_;
  bool asking_ = false;
  bool answerDue_ = false;
  bool hurried_ = false;
};

}  // namespace weft::link
