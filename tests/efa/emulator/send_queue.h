// The half of a queue pair that sends: its ring, and the operations that the NIC has taken from it.
#pragma once

#include <atomic>
#include <deque>
#include <limits>
#include <map>
#include <random>
#include <vector>

#include "efa/emulator/operation.h"

namespace weft::efa {

inline constexpr Seconds kNever = std::numeric_limits<Seconds>::infinity();

class SendQueue {
 public:
  SendQueue(Nic& nic, uint16_t queuePair, CompletionRing& completions, uint32_t depth)
      : initiator{nic, queuePair}, ring(depth), completions_(completions) {}

  // When `serve` will have something to do.
  [[nodiscard]] Seconds dueAt() const;
  // Takes one step. Returns whether it moved anything.
  bool serve(Seconds now);
  // Ends what is open, each with a completion.
  void flush();

  Initiator initiator;
  std::vector<SendDescriptor> ring;
  std::atomic<uint32_t> doorbell = 0;  // its low 16 bits count the descriptors that were posted
  std::atomic<bool> isPolled = false;  // libfabric writes the doorbell itself, and wakes nobody

 private:
  void fetch();

  CompletionRing& completions_;
  uint16_t fetched_ = 0;
  Seconds blockedUntil_ = 0;
  std::deque<Operation> ready_;
  std::multimap<Seconds, Operation> retries_;
  std::minstd_rand random_;
};

}  // namespace weft::efa
