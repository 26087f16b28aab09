// The ranks of a run in which all take the same steps, and all fail if one does.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/clock.h"
#include "cli/launch/star.h"
#include "weft/status.h"

namespace weft::cli {

class Group {
 public:
  // No rank may be absent.
  Group(Star&& star, Seconds timeout);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] Seconds timeout() const { return timeout_; }

  // Every rank's contribution, by rank. Waits for as long as the others show signs of life.
  Result<std::vector<std::string>> allGather(std::string_view contribution);
  // The figures of those ranks that have one, exactly.
  Result<std::vector<double>> gatherFigures(std::optional<double> own);
  Result<void> barrier();
  // Fails unless this rank's text equals rank 0's. `what` is a plural noun.
  Result<void> agreeOn(std::string_view what, const std::string& text);

  // Shows the others that this rank lives, and fails if one of them has failed, died or gone silent. A rank that is
  // busy elsewhere must call it several times per timeout.
  Result<void> keepAlive();

  // Makes the other ranks fail too. Returns the first error that this rank knows of, which names the rank at fault.
  Error abort(const Error& error);
  // Waits briefly for the others to hang up, since closing a socket with unread input discards its unsent output.
  void leave();

 private:
  struct Neighbour {
    int rank;
    Channel channel;
    std::deque<std::string> inbox{};
    Stopwatch silence{};
  };

  Result<std::string> receiveFrom(Neighbour& neighbour);
  Result<void> flushAll();
  Result<void> waitForNews();
  void exchange();
  void listenTo(Neighbour& neighbour);
  void noteFault(std::string message);

  int rank_;
  int size_;
  Seconds timeout_;
  std::vector<Neighbour> neighbours_;
  Stopwatch sinceHeartbeat_;
  std::optional<Error> fault_;
};

}  // namespace weft::cli
