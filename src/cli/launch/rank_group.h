// The ranks of a run in which all take the same steps, and all fail if one does.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/launch/message_socket.h"
#include "weft/status.h"

namespace weft::cli {

class RankGroup {
 public:
  // No rank may be missing. From now on, a process that does not call the group for well over `timeout` is ended.
  RankGroup(JobSockets&& job, Seconds timeout);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] Seconds timeout() const { return timeout_; }

  // Every rank's contribution, by rank. Waits for as long as the others send heartbeats.
  Result<std::vector<std::string>> allGather(std::string_view contribution);
  // The same for numbers, without loss of precision. Ranks that pass none are left out.
  Result<std::vector<double>> gatherNumbers(std::optional<double> own);
  Result<void> barrier();
  // Fails unless this rank's text equals rank 0's. `what` names it in the error, as a plural noun.
  Result<void> agreeOn(std::string_view what, const std::string& text);

  // Sends heartbeats, and fails if another rank has failed, died or gone silent. A rank that is busy elsewhere must
  // call it several times per timeout.
  Result<void> keepAlive();

  // Makes the other ranks fail too. Returns the first error that this rank knows of, which names the rank at fault.
  Error abort(const Error& error);
  // Waits briefly for the others to hang up, since closing a socket with unread input discards its unsent output.
  void leave();

 private:
  struct Neighbour {
    int rank;
    MessageSocket socket;
    std::deque<std::string> inbox{};
    Stopwatch silence{};
  };

  Result<std::string> receiveFrom(Neighbour& neighbour);
  Result<void> waitForEvents();
  void progress();
  void readFrom(Neighbour& neighbour);
  void noteError(std::string message);

  int rank_;
  int size_;
  Seconds timeout_;
  std::vector<Neighbour> neighbours_;
  Stopwatch sinceHeartbeat_;
  std::optional<Error> error_;
};

}  // namespace weft::cli
