// One rank's CollNet communicator.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "functional/collnet/job.h"

namespace weft::functional {

// Who is in a group, in the order of their handles, which need not be that of their ranks.
struct Participant {
  int process;
  int rank;
};
using Participants = std::vector<Participant>;

Participants inOrder(int count, int firstProcess = 0);
// The first `count` processes. The first handle is not rank 0's, unless it is the only one.
Participants interleaved(int count);

class Group {
 public:
  // For the participants. Listens and exchanges handles.
  Group(Rank& self, CollNet& plugin, const Participants& participants);
  // The same, and then connects, which must succeed.
  Group(Job& job, const Participants& participants);
  explicit Group(Job& job) : Group(job, interleaved(job.self().count())) {}
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group() { close(); }

  Result connect();
  void close();
  // Also checks that the plugin's log names the reducers, and counts the collectives that this rank saw finish.
  void closeOn(std::string_view reducers);

  [[nodiscard]] CollNet& plugin() const { return plugin_; }
  [[nodiscard]] void* comm() const { return comm_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int ranks() const { return static_cast<int>(handles_.size()); }

  // Differs for every collective, and between groups that are made of different processes.
  size_t nextSeed() { return seed_++; }
  void countFinished(Kind kind) { ++finished_.at(static_cast<size_t>(kind)); }

 private:
  CollNet& plugin_;
  std::vector<Handle> handles_;
  void* listener_ = nullptr;
  void* comm_ = nullptr;
  int rank_ = 0;
  size_t seed_ = 0;
  std::array<size_t, 3> finished_{};
};

}  // namespace weft::functional
