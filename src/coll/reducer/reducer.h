// Combines one group's shards, inside a rank or inside an aggregator. Every rank sends it the same shards in the same
// order, and it combines them in that order.
#pragma once

#include <algorithm>

#include "coll/connection.h"
#include "stats/counters.h"

namespace weft::coll {

class Reducer {
 public:
  Reducer(Transport& transport, uint32_t ranks, uint64_t allowedBytes);

  void addRank(const RankInfo& sender, std::unique_ptr<Connection> connection);
  // Combines at most one shard, so that groups take turns. Returns whether anything moved.
  bool progress();
  // Results that are on their way still go out. Then every rank is told why there are no more.
  void end(Error reason);

  [[nodiscard]] bool started() const { return buffer_ != nullptr; }
  [[nodiscard]] const std::optional<Error>& endReason() const { return endReason_; }
  [[nodiscard]] bool endedInOrder() const { return endedInOrder_; }
  // It has ended, and every rank has disconnected.
  [[nodiscard]] bool done() const {
    return endReason_ && std::count(connections_.begin(), connections_.end(), nullptr) == ranks_;
  }

  // The memory that it has allocated, or until it has started, the most that it may allocate.
  [[nodiscard]] uint64_t memoryBytes() const { return memoryBytes_; }
  // The number of shards whose result sends have all finished or failed.
  [[nodiscard]] uint64_t delivered() const { return delivered_; }
  [[nodiscard]] const stats::Collectives& finished() const { return finished_; }

 private:
  // One rank's transfers for one slot.
  struct SlotTransfers {
    Transfer input;
    Transfer result;
  };

  void receiveStarts();
  Result<void> allocateSlots();
  void postReceive(uint64_t shard, uint32_t rank);
  bool collectInputs();
  [[nodiscard]] Result<void> checkInput(uint32_t rank, size_t headerBytes, size_t payloadBytes);
  void combine();
  bool deliver();
  bool readControl(uint32_t rank);
  void onRankLost(uint32_t rank);
  void disconnect();

  [[nodiscard]] SlotTransfers& transfers(uint64_t shard, uint32_t rank);
  // The room for that rank's input. With `rank` equal to the number of ranks, the room for the result.
  [[nodiscard]] Extent slotSpace(uint64_t shard, uint32_t rank) const;

  Transport& transport_;
  const uint32_t ranks_;
  uint64_t memoryBytes_;
  std::optional<Start> start_;
  std::unique_ptr<p2p::RegisteredBuffer> buffer_;
  std::vector<std::unique_ptr<Connection>> connections_;  // by rank
  std::vector<bool> hasStarted_;
  std::vector<bool> saidGoodbye_;
  std::vector<SlotTransfers> transfers_;

  // The shard that is being collected.
  ShardHeader shard_;
  std::vector<const std::byte*> inputs_;
  std::vector<bool> hasResult_;
  uint32_t collected_ = 0;

  uint64_t combined_ = 0;
  uint64_t delivered_ = 0;
  uint32_t deliveredTo_ = 0;  // ranks, for the oldest shard that is not yet delivered
  stats::Collectives finished_;

  std::optional<Error> endReason_;
  bool endedInOrder_ = false;  // a rank said Goodbye
  bool endSent_ = false;
};

}  // namespace weft::coll
