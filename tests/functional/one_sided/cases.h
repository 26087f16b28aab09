// What GIN and host RMA ask of a plugin. Every rank runs the same code, and checks every byte of its windows.
#pragma once

#include <vector>

#include "functional/one_sided/team.h"

namespace weft::functional {

// For two ranks or more.
struct TeamCase {
  const char* name;
  void (*run)(Team& team);
  int firstAbi = kOneSidedAbis.front();
  bool isSlowOnAGpu = false;
};

std::vector<TeamCase> teamCases();
// For all ranks. Also checks that the case leaves no error behind.
void runTeamCase(const TeamCase& chosen, Team& team);

// Puts of every kind go from each rank to the next, with signals on some. The target looks at once when it sees one.
class SignalledPuts {
 public:
  explicit SignalledPuts(Team& team);

  // For all ranks, in turn and as often as they like.
  void start();
  void finish();

 private:
  Team& team_;
  std::vector<size_t> offsets_;  // of each put, and of the end
  Window source_;
  Window target_;
  Window signals_;
  uint64_t rounds_ = 0;
};

}  // namespace weft::functional
