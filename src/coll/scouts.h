// One rank's attempt to get a line to each reducer. It always ends, with whatever it has reached by its deadline.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "coll/setup.h"
#include "coll/switchboard.h"

namespace weft::coll {

class Scouts {
 public:
  struct Scout {
    Site site;  // for an embedded reducer, only a name
    AggregatorId id = kNoAggregator;
    uint64_t reducerBytes = 0;
    std::shared_ptr<Line> line;
    fabric::SocketId socket = 0;  // on which it answered
    size_t openDials = 0;
    bool redundant = false;  // another name for an aggregator that has answered already

    [[nodiscard]] bool arrived() const { return line && line->ready() && !line->fault(); }
  };

  // Knocks at aggregators.
  Scouts(const Setup& setup, Switchboard& board, const Seat& seat, std::span<const Site> sites, const Knock& knock);
  // Dials the ranks' own reducers.
  Scouts(const Setup& setup, Switchboard& board, const Seat& seat, std::span<const Handle> ranks);
  Scouts(const Scouts&) = delete;
  Scouts& operator=(const Scouts&) = delete;
  ~Scouts() = default;

  // Returns whether it has ended.
  bool advance();

  // Fills in what was reached.
  void describe(Report& report) const;
  // Those with these ids, or with none, all. Empty if one was not reached.
  std::vector<Scout> take(std::span<const AggregatorId> ids);
  std::unique_ptr<fabric::Bootstrap> takeDialler() { return std::move(dialler_); }
  // Tells the reducers that were not taken that nothing is wrong.
  void dismiss();

 private:
  void onEvent(const fabric::BootstrapEvent& event);
  void onAnswer(Scout& scout, std::span<const std::byte> message);

  const Setup& setup_;
  Switchboard& board_;
  const Seat seat_;
  const Time patience_;
  const Time startedAt_ = setup_.clock->now();
  std::vector<Scout> scouts_;
  std::unique_ptr<fabric::Bootstrap> dialler_;
  std::map<fabric::SocketId, size_t> dials_;
  bool wrongToken_ = false;
};

}  // namespace weft::coll
