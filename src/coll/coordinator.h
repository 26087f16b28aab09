// Makes a group's decisions, so that all ranks hear the same ones: whether it forms, who reduces, from which shard they
// go on after a loss, and why it ends. It lives in the rank with the first handle, and no data passes through it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "coll/line.h"
#include "coll/setup.h"

namespace weft::coll {

class Coordinator {
 public:
  Coordinator(const Setup& setup, uint32_t ranks);

  void admit(const Seat& seat, std::unique_ptr<Line> line);
  // Returns whether it heard anything.
  bool advance();
  void end(const Error& error);
  void on(uint32_t rank, const Leaving& leaving);

  // Whether ranks are waiting for a decision.
  [[nodiscard]] bool deciding() const { return phase_ != Phase::Running; }
  // Every rank has heard the end.
  [[nodiscard]] bool over() const;

 private:
  enum class Phase : uint8_t { Joining, Mustering, Running, Ended };

  struct Rank {
    std::unique_ptr<Line> line;
    std::optional<Join> wishes;
    std::optional<Report> report;
    bool settled = false;
    bool gone = false;
  };

  bool listenTo(uint32_t rank);
  void on(uint32_t rank, const Join& join);
  void on(uint32_t rank, const Report& report);
  void on(uint32_t rank, const Trouble& trouble);

  void on(uint32_t rank, const Settled& settled);

  void chooseMode();
  void muster(bool embedded, AggregatorId lost);
  void decide();
  void issueVerdict(AggregatorIds aggregators, uint64_t reducerBytes);
  [[nodiscard]] AggregatorIds reachedByAll() const;
  [[nodiscard]] std::string namesOfAbsent() const;

  template <class Predicate>
  [[nodiscard]] std::optional<uint32_t> firstRankThat(Predicate holds) const {
    for (uint32_t rank = 0; rank < ranks_.size(); ++rank) {
      if (holds(ranks_[rank])) return rank;
    }
    return std::nullopt;
  }

  template <class Message>
  void tellAll(const Message& message) {
    for (Rank& rank : ranks_) {
      if (rank.line) rank.line->tell(message);
    }
  }

  const Setup& setup_;
  Time deadline_;  // until the group has formed
  std::vector<Rank> ranks_;
  Phase phase_ = Phase::Joining;
  uint32_t epoch_ = 0;
  bool embedded_ = false;
  std::optional<Shape> shape_;  // from the first verdict on
  std::string warning_;         // for the next verdict
  std::optional<uint32_t> leaver_;
};

}  // namespace weft::coll
