// One send, read or write. The initiator's process carries it out, so the target's need not run, as with a NIC.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <span>

#include "efa/emulator/fabric.h"

namespace weft::efa {

struct Initiator {
  [[nodiscard]] ReceiveQueue& receiveQueue() const { return nic.receiveQueues[queuePair]; }

  static constexpr uint8_t kRetriesForEver = 7;

  Nic& nic;
  uint16_t queuePair;
  uint8_t rnrRetries = 0;
};

struct Step {
  enum Kind : uint8_t {
    Moved,    // and there is more
    Ended,    // with `status`
    Blocked,  // by the rate of a link, until `time`
    Retry,    // at `time`; later operations go ahead
  };

  Kind kind;
  Status status = Status::Ok;
  Seconds time = 0;
};

class Operation {
 public:
  Operation(const Initiator& initiator, const SendDescriptor& descriptor, std::minstd_rand& random);

  // Moves at most one chunk. The chunks of a read or a write go in any order.
  Step step(Seconds now);
  [[nodiscard]] Completion completion(Status status) const;

 private:
  [[nodiscard]] std::span<const Segment> localSegments() const;
  [[nodiscard]] Nic& targetNic() const { return fabric().nics[descriptor_.addressHandle]; }
  [[nodiscard]] bool hasAddressHandle() const;
  [[nodiscard]] Status checkLocally() const;
  Step awaitAnswer(Seconds now);
  Step retryUnlessExhausted(Seconds now);

  // Each of these returns nothing while there are more chunks.
  std::optional<Status> deliver();
  std::optional<Status> accessMemory(const ReceiveQueue& target);
  Status notify(ReceiveQueue& target);
  [[nodiscard]] Status copy(pid_t process, std::span<const Segment> remote, uint32_t offset, uint32_t length) const;

  const Initiator* initiator_;
  SendDescriptor descriptor_;
  uint32_t length_ = 0;
  uint32_t chunks_ = 1;
  uint32_t chunksDone_ = 0;
  uint32_t nextChunk_ = 0;
  uint32_t chunkStride_ = 1;
  uint32_t timesNotReady_ = 0;
  bool hadAddressHandle_;
  std::optional<Status> unacknowledged_;  // the target's verdict, if the answer was lost
  std::optional<Seconds> silentSince_;
};

}  // namespace weft::efa
