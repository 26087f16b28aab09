#pragma once

#include <functional>
#include <vector>

#include "sim/cluster.h"

namespace weft::sim {

// Carries out a scenario's faults, and knows which errors they excuse.
class FaultInjector {
 public:
  // `quit` makes all callers on a host abort.
  FaultInjector(Cluster& cluster, const Scenario& scenario, std::function<void(size_t host)> quit);

  [[nodiscard]] bool isAlive(size_t host) const { return cluster_.hosts[host].alive(); }
  // Whether one of the two has crashed, or they have been stopped or without a sound rail for about a peer timeout.
  [[nodiscard]] bool mayLosePeer(size_t host, size_t other);
  // The same, or `other` has exited, or their bootstrap connection has been blocked for as long.
  [[nodiscard]] bool mayFailToConnect(size_t host, size_t other);
  // As the two above, or either host was refused something that the transport needed. For CollNet, where that can end
  // the whole group; ErrorCheck ties a plain comm's error to the very refusal.
  [[nodiscard]] bool excusesFailure(size_t host, size_t other);
  [[nodiscard]] bool excusesFailedConnect(size_t host, size_t other);
  [[nodiscard]] bool excusesFailedFlush(size_t host);
  [[nodiscard]] bool excusesFailedCopy(size_t host);
  // How often a fault has begun or ended.
  [[nodiscard]] size_t changes() const { return changes_; }

 private:
  struct HostRecord {
    bool crashed = false;  // ended before all that it had sent was acknowledged
  };
  // For how long, in all, two hosts could not talk.
  struct PairRecord {
    Time someRailSilent{};
    Time unsound{};           // every rail was silent or had a gray fault
    Time bootstrapBlocked{};  // unsound, or the bootstrap's TCP was blacked out
  };

  void begin(const Fault& fault);
  void apply(const Fault& fault, int count);
  void flap(const Fault& fault);
  void applyToLinks(const Fault& fault, int count);
  void exit(size_t index, Time lingered);
  // Adds the time since the last call to `pairs_`. Comes before each change of a fault, and before each question.
  void account();
  PairRecord& pair(size_t host, size_t other) { return pairs_[host * hosts_.size() + other]; }
  [[nodiscard]] bool mayTimeOut(size_t host, Time silence) const;

  Cluster& cluster_;
  World& world_;
  std::function<void(size_t)> quit_;
  std::vector<HostRecord> hosts_;
  std::vector<PairRecord> pairs_;
  Time timeToFindPath_;
  Time retransmission_{};  // for which a lost packet may outlast its fault
  Time accountedUntil_{};
  size_t changes_ = 0;
};

}  // namespace weft::sim
