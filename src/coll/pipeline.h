// A rank's data path: cuts its collectives into shards, sends shard k to reducer k mod R, and takes the results back.
//
// Shard k leaves only when every result up to k - inFlight is here. So whoever has the result of k knows that all ranks
// have those, and a ring of twice `inFlight` inputs holds all that anyone can still lack, with no acknowledgements.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/list.h"
#include "coll/block.h"
#include "coll/buffers.h"
#include "coll/line.h"
#include "coll/reducer.h"

namespace weft::coll {

// One collective. It is in the pipeline's list until it has finished.
struct Job : base::Link<> {
  Collective collective;
  Buffers input;
  Buffers output;
  uint64_t cutUpTo = 0;
  bool finished = false;
};

class Pipeline {
 public:
  struct Route {
    std::vector<std::shared_ptr<Line>> reducers;
    uint32_t slots = 0;
    uint64_t from = 0;
    // With embedded reducers, ours. They cannot be replaced, so no inputs are kept for that.
    const Reducer* own = nullptr;
    size_t ownIndex = 0;
  };

  struct Setback {
    std::optional<size_t> reducer;  // empty if no other reducer would help
    Error error;
    bool explained = false;  // by the reducer; otherwise the error is only what the line to it showed
  };

  Pipeline(Transport& transport, const Seat& seat) : transport_(transport), seat_(seat) {}

  void enqueue(Job& job);
  // Sends from `route.from` on, whatever has been sent before. The shape never changes.
  Result<void> run(const Shape& shape, Route route);
  // Hangs up on the reducers. From then on nothing reads or writes a job's memory.
  void halt();
  // Results are no longer waited for from that reducer.
  void writeOff(size_t reducer, Error error);
  // Returns whether anything moved.
  bool advance();

  [[nodiscard]] const std::optional<Setback>& setback() const { return setback_; }
  [[nodiscard]] const std::optional<Shape>& shape() const { return shape_; }
  [[nodiscard]] uint64_t finished() const { return finished_; }
  [[nodiscard]] uint64_t replayableFrom() const { return replayableFrom_; }
  [[nodiscard]] bool busy() const { return retired_ < posted_; }
  [[nodiscard]] bool idle() const { return jobs_.empty(); }
  [[nodiscard]] bool uses(const Registered& registered) const;

 private:
  struct Shard {
    ShardHeader header;
    Job* job = nullptr;  // until it has its result
    Extent input;
    Extent output;
    bool outputStaged = false;
    Transfer headerSent;
    Transfer inputSent;
    Transfer result;
  };

  bool launch();
  Result<void> cut(Shard& shard);
  void post(Shard& shard);
  bool retire();
  void finish(Shard& shard);
  void blame(size_t reducer);
  Result<Extent> stage(std::unique_ptr<Block>& ring, uint64_t places, uint64_t index, uint64_t bytes);

  Transport& transport_;
  const Seat seat_;
  std::optional<Shape> shape_;
  base::List<Job> jobs_;
  Job* uncut_ = nullptr;  // the first that has shards to give

  std::vector<Shard> ring_;
  std::unique_ptr<Block> headers_;
  std::unique_ptr<Block> stagedInputs_;
  std::unique_ptr<Block> stagedOutputs_;
  std::vector<bool> writtenOff_;
  Route route_;  // after the blocks, so that its lines let go of them first

  // Counts of shards. The first two start again with each route.
  uint64_t posted_ = 0;
  uint64_t retired_ = 0;
  uint64_t cut_ = 0;
  uint64_t finished_ = 0;
  uint64_t replayableFrom_ = 0;
  uint64_t ownRetired_ = 0;
  std::optional<Setback> setback_;
};

}  // namespace weft::coll
