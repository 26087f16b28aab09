// The processes of a CollNet scenario: the ranks, and the aggregators that they start.
#pragma once

#include <sys/types.h>

#include <list>
#include <string>
#include <vector>

#include "functional/harness/collnet.h"
#include "functional/harness/rank.h"

namespace weft::functional {

// `weft aggregator`, as a child with the caller's settings, host and output.
class Aggregator {
 public:
  explicit Aggregator(std::string host = "127.0.0.1", std::string options = "--threads 1");
  Aggregator(const Aggregator&) = delete;
  Aggregator& operator=(const Aggregator&) = delete;
  ~Aggregator();  // terminates it

  // Waits until it listens.
  std::string address();
  [[nodiscard]] pid_t process() const { return process_; }

  void checkRunning() const;
  // Fails unless it exits with status 0.
  void terminate();
  void kill();
  // After one of those two: starts another process at the same address.
  void restart();

 private:
  void spawn();
  int endWith(int signal);

  std::string host_;
  std::string options_;
  pid_t process_ = 0;
  int output_ = -1;
  int port_ = 0;
};

// From now on rank 0's aggregators listen at that address of its host, and no scenario judges what the plugin logs as
// it starts, which depends on the host.
void runJobsOnRealHosts(std::string aggregatorHost);

class Job {
 public:
  // For all ranks. Rank 0 starts that many aggregators on loopback, unless the hosts are real.
  explicit Job(Rank& self, int aggregators = 0, const std::string& options = "--threads 1");

  // For all ranks. Adds an aggregator to WEFT_AGGREGATORS; only the rank that has it passes its address.
  void addAggregator(int owner, const std::string& address);

  [[nodiscard]] Rank& self() const { return self_; }
  // Started at the first use, so that a case can prepare its settings, in a version that has all three collectives.
  CollNet& plugin();
  std::list<Aggregator>& aggregators() { return aggregators_; }
  // As the plugin's log puts it.
  [[nodiscard]] std::string reducers() const;

 private:
  Rank& self_;
  int aggregatorCount_ = 0;
  std::list<Aggregator> aggregators_;
  std::unique_ptr<CollNet> plugin_;
};

}  // namespace weft::functional
