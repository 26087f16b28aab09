// What `weft stats --job` knows of each process, and what it concludes. Times are in seconds.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stats/identity.h"

namespace weft::cli {

// The fields are those of stats/snapshot.h. A share is a part of the interval, from 0 to 1; a rate is in Gbit/s.
struct SeenRail {
  std::string nic;
  std::string peerNic;
  std::string fault{};
  double roundTrip = 0;  // zero unless it is in use
};

struct SeenPeer {
  stats::Identity identity;
  bool isLocal = false;
  double unmatchedSend = 0;
  double unmatchedReceive = 0;
  double untestedFor = 0;
  double undelivered = 0;
  double silence = 0;
  double sendingShare = 0;
  double sentRate = 0;
  double transferring = 0;  // the age of the oldest request, if the peer has posted its side
  std::vector<SeenRail> rails{};
};

struct SeenLoss {
  stats::Identity identity;
  std::string reason;
};

struct SeenGroup {
  std::string key;
  uint32_t ranks = 0;
  uint32_t aggregators = 0;
  double stalled = 0;
};

// A process, with its devices taken together.
struct SeenProcess {
  stats::Identity identity;  // with the pid that its host sees
  double uptime = 0;
  double staleFor = 0;  // zero while it publishes
  double interval = 0;  // zero if there are no shares and rates
  double waitingShare = 0;
  double usualWaits = 0;    // in all, without the longest that is over and the one that is not
  double unusualWaits = 0;  // those two
  uint64_t sentBytes = 0;
  uint64_t receivedBytes = 0;
  std::optional<double> sinceSent{};
  std::optional<double> sinceReceived{};
  std::vector<SeenPeer> peers{};
  std::vector<SeenLoss> lost{};
  std::vector<SeenGroup> groups{};
};

// The reports of any number of hosts.
struct Observations {
  [[nodiscard]] const SeenProcess* find(const stats::Identity& identity) const {
    const auto found = processes.find(identity.id);
    return found == processes.end() ? nullptr : &found->second;
  }

  std::map<uint64_t, SeenProcess> processes;  // by id
  std::set<std::string> hosts;
  std::vector<std::string> warnings;  // safe to print
};

// Ranks that share a job's name or are connected.
using JobRanks = std::span<const SeenProcess* const>;

struct JobFinding {
  enum class Kind : uint8_t { Rank, Stopped, Missing, Link, Aggregator, Cycle, Straggler };

  [[nodiscard]] std::string_view kindName() const;

  Kind kind = Kind::Rank;
  std::string message;  // safe to print
  std::optional<stats::Identity> culprit{};
  std::optional<stats::Identity> peer{};  // the other end of a link, if either end may be at fault
  std::string nic{};                      // the culprit's
  bool isMoving = false;                  // ranks have waited long, but for data that is on its way
};

struct JobVerdict {
  std::string job;
  size_t ranks = 0;
  size_t hosts = 0;
  bool isHung = false;
  std::vector<JobFinding> findings;  // the verdict first
};

struct JobReport {
  std::set<std::string> hosts;
  std::vector<JobVerdict> jobs;
  std::vector<std::string> warnings;
};

// A job is hung if something in it has stood still for `hungAfter`.
JobReport judgeJobs(const Observations& seen, double hungAfter);
std::vector<std::string> tabulate(const JobReport& report);

// The steps of judgeJobs, from hang.cc, bad_links.cc and straggler.cc.
std::optional<JobFinding> findHang(const Observations& seen, JobRanks ranks, double hungAfter);
std::optional<JobFinding> findBrokenLink(const Observations& seen, JobRanks ranks, double hungAfter);
std::optional<JobFinding> findFaultyRail(JobRanks ranks);
std::optional<JobFinding> findSlowLink(JobRanks ranks);
std::optional<JobFinding> findStraggler(JobRanks ranks, bool isHung);

// "rank 3 on node2", or "the aggregator on node9". The job goes without saying.
std::string shortName(const stats::Identity& identity);

}  // namespace weft::cli
