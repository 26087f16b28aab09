#include "efa/emulator/operation.h"

#include <infiniband/verbs.h>
#include <sys/uio.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "efa/emulator/settings.h"

namespace weft::efa {
namespace {

constexpr uint32_t kChunkBytes = 32 * 1024;
// A NIC serves its queue pairs packet by packet, so these do not wait behind the chunks of another.
constexpr uint32_t kSmallBytes = 512;
constexpr double kBurstBytes = 64 * 1024;
constexpr Seconds kResendInterval = 0.02;
constexpr Seconds kFirstRnrDelay = 100e-6;

std::vector<iovec> slice(std::span<const Segment> segments, uint32_t offset, uint32_t length) {
  std::vector<iovec> parts;
  for (const Segment& segment : segments) {
    const uint32_t skipped = std::min(offset, segment.length);
    const uint32_t taken = std::min(length, segment.length - skipped);
    if (taken > 0) parts.push_back({reinterpret_cast<void*>(segment.address + skipped), taken});
    offset -= skipped;
    length -= taken;
  }
  return parts;
}

uint64_t totalLength(std::span<const Segment> segments) {
  return std::accumulate(segments.begin(), segments.end(), uint64_t{0},
                         [](uint64_t sum, const Segment& segment) { return sum + segment.length; });
}

bool passes(const Cable& from, const Cable& to) {
  return &from == &to || (!from.link.losesOutgoing && !to.link.losesIncoming);
}

void charge(Cable& from, Cable& to, uint32_t bytes, Seconds now) {
  from.link.sentBytes += bytes;
  to.link.receivedBytes += bytes;
  if (from.link.mbits == 0) return;
  const double bytesPerSecond = from.link.mbits * 1e6 / 8;
  from.busyUntil = std::max(from.busyUntil, now - kBurstBytes / bytesPerSecond) + bytes / bytesPerSecond;
}

struct PostedReceive {
  uint16_t id = 0;
  std::vector<Segment> segments;
};

std::optional<PostedReceive> takeReceive(ReceiveQueue& queue) {
  if (queue.taken == static_cast<uint16_t>(queue.doorbell)) return std::nullopt;
  PostedReceive receive;
  for (bool isLast = false; !isLast && receive.segments.size() < kReceiveSegments;) {
    const ReceiveDescriptor& descriptor = queue.descriptors[queue.taken++ % queue.depth];
    receive.id = descriptor.id;
    receive.segments.push_back({descriptor.length, descriptor.key, descriptor.address});
    isLast = descriptor.isLast;
  }
  return receive;
}

}  // namespace

Operation::Operation(const Initiator& initiator, const SendDescriptor& descriptor, std::minstd_rand& random)
    : initiator_(&initiator), descriptor_(descriptor), hadAddressHandle_(hasAddressHandle()) {
  length_ = descriptor_.isInline ? descriptor_.count : static_cast<uint32_t>(totalLength(localSegments()));
  if (descriptor_.opcode == Opcode::Send || length_ <= kChunkBytes) return;
  chunks_ = (length_ - 1) / kChunkBytes + 1;
  nextChunk_ = static_cast<uint32_t>(random() % chunks_);
  chunkStride_ = static_cast<uint32_t>(random() % chunks_) + 1;
  while (std::gcd(chunkStride_, chunks_) != 1) ++chunkStride_;
}

Step Operation::step(Seconds now) {
  if (const Status refusal = checkLocally(); refusal != Status::Ok) return {Step::Ended, refusal};
  Cable& near = fabric().cables[initiator_->nic.cable];
  Cable& far = fabric().cables[targetNic().cable];
  const bool reads = descriptor_.opcode == Opcode::Read;
  const bool isAnswered = passes(near, far) && passes(far, near);
  if (!isAnswered && (reads || unacknowledged_ || !passes(near, far))) return awaitAnswer(now);

  std::optional<Status> verdict = unacknowledged_;
  if (!verdict) {
    Cable& source = reads ? far : near;
    if (length_ > kSmallBytes && source.busyUntil > now) return {.kind = Step::Blocked, .time = source.busyUntil};
    verdict = deliver();
    if (verdict.value_or(Status::Ok) == Status::Ok) charge(source, reads ? near : far, length_ / chunks_, now);
  }
  if (!isAnswered) {
    if (!verdict) return {Step::Moved};
    if (verdict != Status::ReceiverNotReady) unacknowledged_ = verdict;
    return awaitAnswer(now);
  }
  initiator_->nic.wasAnsweredBy[targetNic().index] = true;
  silentSince_.reset();
  if (!verdict) return {Step::Moved};
  return verdict == Status::ReceiverNotReady ? retryUnlessExhausted(now) : Step{Step::Ended, *verdict};
}

Completion Operation::completion(Status status) const {
  Completion completion{};
  completion.id = descriptor_.id;
  completion.status = status;
  completion.flags.queue = QueueKind::Send;
  completion.flags.opcode = descriptor_.opcode;
  completion.queuePair = initiator_->queuePair;
  return completion;
}

std::span<const Segment> Operation::localSegments() const {
  if (descriptor_.isInline) return {};
  const auto all = std::span<const Segment>(descriptor_.segments).subspan(descriptor_.opcode == Opcode::Send ? 0 : 1);
  return all.first(std::min<size_t>(descriptor_.count, all.size()));
}

bool Operation::hasAddressHandle() const {
  const ProtectionDomain& domain = initiator_->nic.domains[initiator_->receiveQueue().domain];
  return descriptor_.addressHandle < kMaxNics && domain.addressHandles[descriptor_.addressHandle] > 0;
}

Status Operation::checkLocally() const {
  if (!hasAddressHandle()) return hadAddressHandle_ ? Status::Flushed : Status::BadAddressHandle;
  const uint32_t longest = descriptor_.opcode == Opcode::Send ? kMtu : kMaxRdmaBytes;
  if (length_ > (descriptor_.isInline ? kInlineBytes : longest)) return Status::BadLocalLength;
  const unsigned access = descriptor_.opcode == Opcode::Read ? IBV_ACCESS_LOCAL_WRITE : 0;
  for (const Segment& segment : localSegments()) {
    if (!initiator_->nic.permits(initiator_->receiveQueue().domain, segment, access)) return Status::BadLocalKey;
  }
  return Status::Ok;
}

Step Operation::awaitAnswer(Seconds now) {
  if (!silentSince_) silentSince_ = now;
  if (now - *silentSince_ < fabric().deviceTimeout) return {.kind = Step::Retry, .time = now + kResendInterval};
  ++fabric().cables[initiator_->nic.cable].link.timeouts;
  return {Step::Ended, initiator_->nic.wasAnsweredBy[targetNic().index] ? Status::Unresponsive : Status::Unreachable};
}

Step Operation::retryUnlessExhausted(Seconds now) {
  const uint8_t allowed = initiator_->rnrRetries;
  if (allowed != Initiator::kRetriesForEver && timesNotReady_ >= allowed) {
    return {Step::Ended, Status::ReceiverNotReady};
  }
  const Seconds delay = kFirstRnrDelay * (1 << std::min(timesNotReady_++, 7U));
  return {.kind = Step::Retry, .time = now + delay};
}

std::optional<Status> Operation::deliver() {
  if (descriptor_.remoteQueuePair >= kMaxQueuePairs) return Status::BadRemoteQueuePair;
  ReceiveQueue& target = targetNic().receiveQueues[descriptor_.remoteQueuePair];
  if (target.owner == 0 || !target.isReady || target.qkey != descriptor_.qkey) return Status::BadRemoteQueuePair;

  std::optional<Status> verdict = Status::Ok;
  if (descriptor_.opcode != Opcode::Send) verdict = accessMemory(target);
  if (verdict == Status::Ok && (descriptor_.opcode == Opcode::Send || descriptor_.hasImmediate)) {
    verdict = notify(target);
  }
  // A process that was killed has left its entries behind. A copy that worked shows that it lives.
  const bool copied = verdict.value_or(Status::Ok) == Status::Ok && length_ > 0;
  return copied || isAlive(target.owner) ? verdict : Status::BadRemoteQueuePair;
}

std::optional<Status> Operation::accessMemory(const ReceiveQueue& target) {
  if (targetNic().domains[target.domain].addressHandles[initiator_->nic.index] == 0) return Status::UnknownPeer;
  if (descriptor_.hasImmediate && target.takesUnsolicitedWrites != initiator_->receiveQueue().takesUnsolicitedWrites) {
    return Status::FeatureMismatch;
  }
  const Segment remote{length_, descriptor_.segments[0].key, descriptor_.segments[0].address};
  const unsigned access = descriptor_.opcode == Opcode::Read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
  if (!targetNic().permits(target.domain, remote, access)) return Status::BadRemoteAddress;
  if (chunksDone_ == chunks_) return Status::Ok;  // only its immediate data had to wait

  const uint32_t offset = nextChunk_ * kChunkBytes;
  const Status status = copy(target.owner, {&remote, 1}, offset, std::min(kChunkBytes, length_ - offset));
  nextChunk_ = (nextChunk_ + chunkStride_) % chunks_;
  if (status == Status::Ok && ++chunksDone_ < chunks_) return std::nullopt;
  return status;
}

Status Operation::notify(ReceiveQueue& target) {
  Nic& nic = targetNic();
  const bool knowsSender = nic.domains[target.domain].addressHandles[initiator_->nic.index] > 0;
  Completion arrival{};
  arrival.flags.queue = QueueKind::Receive;
  arrival.flags.opcode = descriptor_.opcode;
  arrival.flags.hasImmediate = descriptor_.hasImmediate;
  arrival.flags.isUnsolicited = descriptor_.opcode == Opcode::Write && target.takesUnsolicitedWrites;
  arrival.queuePair = descriptor_.remoteQueuePair;
  arrival.length = static_cast<uint16_t>(length_);
  arrival.addressHandle = knowsSender ? initiator_->nic.index : kNoAddressHandle;
  arrival.remoteQueuePair = initiator_->queuePair;
  arrival.immediate = descriptor_.immediate;

  const std::optional<PostedReceive> receive = arrival.flags.isUnsolicited ? PostedReceive() : takeReceive(target);
  if (!receive) return Status::ReceiverNotReady;
  arrival.id = receive->id;
  Status verdict = Status::Ok;
  const auto isWritable = [&](const Segment& part) { return nic.permits(target.domain, part, IBV_ACCESS_LOCAL_WRITE); };
  if (descriptor_.opcode == Opcode::Write) {
    arrival.lengthHigh = static_cast<uint16_t>(length_ >> 16);
  } else if (totalLength(receive->segments) < length_) {
    arrival.status = Status::BadLocalLength;
    verdict = Status::BadRemoteLength;
  } else if (!std::ranges::all_of(receive->segments, isWritable) ||
             copy(target.owner, receive->segments, 0, length_) != Status::Ok) {
    arrival.status = Status::BadLocalKey;
    verdict = Status::BadRemoteAddress;
  } else if (!knowsSender) {
    arrival.sender = initiator_->nic.gid;
  }
  // Nobody reads the ring of a process that was killed, and it must not count as overrun.
  if ((verdict == Status::Ok && length_ > 0) || isAlive(target.owner)) {
    nic.completionRings[target.completionRing].push(arrival);
  }
  return verdict;
}

Status Operation::copy(pid_t process, std::span<const Segment> remote, uint32_t offset, uint32_t length) const {
  if (length == 0) return Status::Ok;
  const Segment inlined{length_, 0, reinterpret_cast<uintptr_t>(&descriptor_.bytes)};
  const std::vector here = slice(descriptor_.isInline ? std::span(&inlined, 1) : localSegments(), offset, length);
  const std::vector there = slice(remote, offset, length);
  const auto move = descriptor_.opcode == Opcode::Read ? process_vm_readv : process_vm_writev;
  if (move(process, here.data(), here.size(), there.data(), there.size(), 0) == ssize_t{length}) return Status::Ok;
  if (isAlive(process)) report("registered memory is not accessible. A NIC would have used the pages that it pinned");
  return Status::BadRemoteAddress;
}

}  // namespace weft::efa
