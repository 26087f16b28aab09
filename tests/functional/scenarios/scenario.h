// Cases that need fresh processes: their own settings or network, or ranks that get stopped and killed.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "functional/harness/rank.h"

namespace weft::functional {

// What Weft promises on tcp in a local network.
inline constexpr Seconds kCarrierStall = 0.05;
inline constexpr Seconds kSilenceStall = 0.25;
inline constexpr Seconds kDeathNoticed = 0.2;

// The ways to run the plugin, as bits.
enum Mode : uint8_t {
  Untouched = 1,  // no setting at all
  Rdma = 2,       // without workers
  Workers = 4,    // RDMA with workers
  SendRecv = 8,
  AnyRdma = Rdma | Workers,
  AnyProtocol = Rdma | SendRecv,
  AnyMode = Rdma | Workers | SendRecv,
};

enum class Load : uint8_t {
  Light,      // mostly waits
  Heavy,      // keeps cores busy, so fewer run beside it
  OnRequest,  // runs alone, and only when a pattern names it
};

// Runs once in each of its modes. The ranks start on one host that has only loopback. Rank 0 may kill the others.
struct Scenario {
  std::string name;
  int ranks;
  Mode modes;
  std::function<void(Rank&)> run;
  Load load = Load::Light;
  int abi = 0;  // if it is for just one version
};
using Scenarios = std::vector<Scenario>;

void addStartupScenarios(Scenarios& scenarios);
void addDefaultsScenarios(Scenarios& scenarios);
void addDeliveryScenarios(Scenarios& scenarios);
void addDropInScenarios(Scenarios& scenarios);
void addInProcessScenarios(Scenarios& scenarios);
void addPackingScenarios(Scenarios& scenarios);
void addRailScenarios(Scenarios& scenarios);
void addWayScenarios(Scenarios& scenarios);
void addFailoverScenarios(Scenarios& scenarios);
void addFaultyRailScenarios(Scenarios& scenarios);
void addLastRailScenarios(Scenarios& scenarios);
void addMisplacedWriteScenarios(Scenarios& scenarios);
void addSoundRailScenarios(Scenarios& scenarios);
void addPileUpScenarios(Scenarios& scenarios);
void addSoakScenarios(Scenarios& scenarios);
void addNoHangScenarios(Scenarios& scenarios);
void addAbortScenarios(Scenarios& scenarios);
void addHygieneScenarios(Scenarios& scenarios);
void addTrustScenarios(Scenarios& scenarios);
void addStatsScenarios(Scenarios& scenarios);
void addVerdictScenarios(Scenarios& scenarios);
void addCollNetResultScenarios(Scenarios& scenarios);
void addCollNetConnectScenarios(Scenarios& scenarios);
void addCollNetFaultScenarios(Scenarios& scenarios);
void addCollNetSharingScenarios(Scenarios& scenarios);
void addCollNetTuningScenarios(Scenarios& scenarios);
void addCollNetLossScenarios(Scenarios& scenarios);
void addOneSidedLifetimeScenarios(Scenarios& scenarios);
void addOneSidedFaultScenarios(Scenarios& scenarios);
void addStagedWindowScenarios(Scenarios& scenarios);
// None, unless tests/standin/run has started the program.
void addGpuScenarios(Scenarios& scenarios);
// None, unless tests/efa/run has.
void addEfaScenarios(Scenarios& scenarios);

// Lets rank 0 stop, resume or kill another rank's process.
class RankProcess {
 public:
  // Waits for that rank to call sendPid.
  RankProcess(Rank& self, int rank) : process_(self.hear<pid_t>(rank)) {}

  explicit RankProcess(pid_t process) : process_(process) {}

  // Each returns when it has taken effect.
  void stop() const;
  void resume() const;
  void kill() const;
  void awaitStop() const;
  void awaitExit() const;

 private:
  pid_t process_;
};

// Tells rank 0, which makes a RankProcess of it.
void sendPid(Rank& self);
[[noreturn]] void waitToBeKilled();

}  // namespace weft::functional
