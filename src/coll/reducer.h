// Combines one group's shards, inside a rank or inside an aggregator. It takes them in the order in which they come,
// which is the same from every rank.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "coll/block.h"
#include "coll/line.h"
#include "stats/counters.h"

namespace weft::coll {

class Reducer {
 public:
  Reducer(Transport& transport, uint32_t ranks, uint64_t allowedBytes);

  void admit(const Seat& seat, std::unique_ptr<Line> line);
  // Combines at most one shard, so that groups take turns. Returns whether anything moved.
  bool advance();
  // Results that are on their way still go out. Then every rank is told why there are no more.
  void end(Error reason);

  [[nodiscard]] bool started() const { return block_ != nullptr; }
  [[nodiscard]] const std::optional<Error>& ending() const { return ending_; }
  [[nodiscard]] bool endedInOrder() const { return endedInOrder_; }
  // Every rank has hung up.
  [[nodiscard]] bool over() const { return ending_ && present_ == 0; }

  // What it has taken, or until it has started, what it may take.
  [[nodiscard]] uint64_t memoryBytes() const { return memoryBytes_; }
  // Shards whose results have left for good.
  [[nodiscard]] uint64_t delivered() const { return delivered_; }
  [[nodiscard]] const stats::Collectives& finished() const { return finished_; }

 private:
  // One rank's part in one slot.
  struct Exchange {
    Transfer input;
    Transfer result;
  };

  void awaitStart();
  void start();
  void expect(uint64_t shard, uint32_t rank);
  bool gather();
  [[nodiscard]] Result<void> accept(uint32_t rank, size_t headerBytes, size_t payloadBytes);
  void combine();
  bool deliver();
  void lose(uint32_t rank);
  void part();

  [[nodiscard]] Exchange& exchange(uint64_t shard, uint32_t rank);
  // The result's place comes after the last rank's input.
  [[nodiscard]] Extent place(uint64_t shard, uint32_t rank) const;

  Transport& transport_;
  const uint32_t ranks_;
  uint64_t memoryBytes_;
  std::optional<Start> terms_;
  std::unique_ptr<Block> block_;
  std::vector<std::unique_ptr<Line>> lines_;  // by rank
  uint32_t present_ = 0;
  std::vector<bool> hasStarted_;
  std::vector<Exchange> exchanges_;

  // The shard that is being gathered.
  ShardHeader shard_;
  std::vector<const std::byte*> inputs_;
  std::vector<bool> hasResult_;
  uint32_t gathered_ = 0;

  uint64_t combined_ = 0;
  uint64_t delivered_ = 0;
  uint32_t deliveredTo_ = 0;  // of the next shard
  stats::Collectives finished_;

  std::optional<Error> ending_;
  bool endedInOrder_ = false;
  bool endTold_ = false;
};

}  // namespace weft::coll
