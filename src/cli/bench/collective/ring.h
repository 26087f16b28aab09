// The collectives as a ring over a plugin's sends and receives, which is what NCCL does without CollNet.
//
// The ranks' shares of the array go round in 2(n-1) steps: a reduce-scatter, and then an all-gather. Like NCCL's
// channels, each slot has connections of its own. Large shares go in slices, each passed on as soon as it arrives.
#pragma once

#include <deque>

#include "cli/bench/collective/workload.h"
#include "cli/net/connection.h"

namespace weft::cli {

class Ring final : public Algorithm {
 public:
  Ring(NetPlugin& plugin, size_t slots) : plugin_(plugin), slots_(slots) {}

  Result<void> connect(RankGroup& group, int device, const Memory& memory) override;
  Result<void> start(size_t slot, const Workload& workload, const Operands& operands) override;
  Result<bool> test(size_t slot) override;

 private:
  // Sends to the next rank and receives from the previous one. Messages are numbered by step, then by slice.
  class RingChannel {
   public:
    RingChannel(NetPlugin& plugin, RankGroup& group, const Memory& memory)
        : connection(plugin, Deadline(group), memory) {}

    Result<void> start(const Workload& workload, const Operands& operands);
    Result<void> advance();
    [[nodiscard]] bool done() const { return received_ == end_ && nextSend_ == end_ && connection.openSends() == 0; }

    Connection connection;

   private:
    Result<void> takeArrivals();
    Result<void> postSends();
    Result<void> postReceives();
    [[nodiscard]] Floats sliceOf(Floats whole, size_t message) const;
    [[nodiscard]] Floats arrivalOf(Floats whole, size_t message) const { return sliceOf(whole, message + slices_); }

    Workload workload_;
    Operands operands_;
    size_t slices_ = 1;  // per share
    size_t first_ = 0;   // this and the rest are message numbers
    size_t end_ = 0;
    size_t nextSend_ = 0;
    size_t nextReceive_ = 0;
    size_t received_ = 0;  // the first that has not arrived
  };

  NetPlugin& plugin_;
  size_t slots_;
  std::deque<RingChannel> channels_;  // by slot
};

}  // namespace weft::cli
