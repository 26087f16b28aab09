#include "p2p/receiver.h"

#include <algorithm>
#include <utility>

#include "base/word_copy.h"

namespace weft::p2p {
namespace {

// A sender keeps far below this: its window, its open sends, and those that it has withdrawn.
constexpr size_t kMostUnexpectedMessages = size_t{1} << 16;

}  // namespace

void Part::grant(std::span<const std::byte> terms) {
  Receiver& receiver = receive->receiver;
  receiver.tellSoon(Grant{receiver.idOf(*this), static_cast<uint32_t>(bytes)}, terms);
}

void Part::finish() {
  landing = nullptr;
  Receiver& comm = receive->receiver;
  if (isOnGpu()) comm.device_.flusher.noteWrites(*mr, wroteThrough);
  if (!copying) comm.lastBulk_ = comm.device_.deliveries.markNow(comm.partner_->peer).report;
  comm.settle(*this);
}

void Part::fail(const SharedFault& cause) {
  landing = nullptr;
  receive->receiver.abort(*receive, cause);
}

Status Receive::test(bool& done, int* sizes) {
  Receiver& comm = receiver;
  const Lock lock(comm.device_.mutex);
  if (unfinished > 0) comm.await();
  done = unfinished == 0 && !fault;
  if (fault) return comm.report(fault);
  if (!done) return Status::Ok;
  for (const Part& part : parts()) {
    if (sizes != nullptr) *sizes++ = static_cast<int>(part.bytes);
    if (comm.partner_ != nullptr) comm.partner_->peer.traffic().received.count(part.bytes);
  }
  --comm.openReceives_;
  comm.pools_.receives.destroy(*this);
  return Status::Ok;
}

Receiver::Receiver(DeviceComms& device, ReceivePools& pools, Partner& partner, uint64_t id, const Connect& request)
    : CommBase(device, partner, id), pools_(pools), listener_(request.listener), bounceBuffers_(device.mrCache) {
  remoteId_ = request.sender;
  device.receivers.bind(id, *this);
}

Receiver* Receiver::open(DeviceComms& device, ReceivePools& pools, Partner& partner, const Connect& request) {
  const std::optional<uint64_t> id = device.receivers.reserve(++device.commsMade);
  return id ? new Receiver(device, pools, partner, *id, request) : nullptr;
}

Status Receiver::registerMemory(const Memory& memory, Registration*& registration) {
  const Status status = device_.registerMemory(memory, registration);
  const Lock lock(device_.mutex);
  if (registrations_ < firstRegistrations_.size()) firstRegistrations_[registrations_++] = registration;
  return status;
}

Status Receiver::receive(std::span<const ReceiveBuffer> group, Request*& request) {
  request = nullptr;
  const Lock lock(device_.mutex);
  if (const Status status = check(group); status != Status::Ok) return status;
  if (fault_ && unexpectedCount_ == 0) return report(fault_);
  if (openReceives_ == kMaxReceives) return Status::Ok;
  request = &post(group);
  return Status::Ok;
}

Receive& Receiver::post(std::span<const ReceiveBuffer> group) try {
  Receive& receive = pools_.receives.make(*this);
  receives_.pushBack(receive);
  ++openReceives_;
  receive.unfinished = group.size();
  receive.postedAt = tendedAt_ = device_.engine.device().now();
  for (const ReceiveBuffer& buffer : group) {
    Part& part = receive.storage.push(receive);
    part.data = buffer.data;
    part.bytes = part.capacity = std::min(buffer.bytes, device_.maxMessageBytes);
    part.mr = static_cast<fabric::MrHandle*>(buffer.registration);
    part.tag = buffer.tag;
    part.markedPolled = buffer.polled;
    post(part);
  }
  return receive;
} catch (const std::bad_alloc&) {
  device_.engine.onOutOfMemory();
  device_.drive();  // which lets go of the buffers
  throw;
}

Status Receiver::flush(std::span<const ReceiveBuffer> buffers, Request*& request) {
  return device_.flusher.flush(this, buffers, request);
}

Status Receiver::check(std::span<const ReceiveBuffer> group) const {
  if (group.empty() || group.size() > kMaxGroup) {
    return base::report(Status::InvalidArgument, "a receive takes 1 to {} buffers, not {}", kMaxGroup, group.size());
  }
  for (const ReceiveBuffer& buffer : group) {
    fabric::MrHandle* mr = nullptr;
    if (!device_.resolve(buffer.registration, mr)) return reportForeignRegistration();
    if (mr != nullptr && mr->isOnGpu()) {
      if (const Status status = checkPollingOnGpu(*mr, buffer.polled); status != Status::Ok) return status;
    }
    if (buffer.data == nullptr && buffer.bytes > 0) {
      return base::report(Status::InvalidArgument, "cannot receive {} bytes at a null pointer", buffer.bytes);
    }
  }
  return Status::Ok;
}

// A refusal ends the job, so without NCCL's mark both the size and the order of registration must fit.
Status Receiver::checkPollingOnGpu(const fabric::MrHandle& mr, bool marked) const {
  const link::Device& device = device_.engine.device();
  const link::LowLatencyBuffers& sizes = device.setup.lowLatencyBuffers;
  const size_t bytes = mr.memory().bytes;
  const bool recognised = (&mr == firstRegistrations_[0] && bytes == sizes.llBytes) ||
                          (&mr == firstRegistrations_[1] && bytes == sizes.ll128Bytes);
  if (!marked && !recognised) return Status::Ok;
  const bool isLl = p2p::pollingOf(bytes, true, sizes) == Polling::Words;
  if (isLl ? !device.traits.tearsWordsOnGpus : device.traits.landsInOrder128) return Status::Ok;
  return base::report(Status::InvalidUsage,
                      "NCCL has chosen its {} protocol, which would give wrong results: provider {} does not promise "
                      "that {} in GPU memory. Unset NCCL_PROTO, or set it to Simple",
                      isLl ? "LL" : "LL128", device.traits.provider,
                      isLl ? "each 8 bytes land at once" : "each 128 bytes land in order");
}

void Receiver::post(Part& part) {
  Stream& stream = streams_[part.tag];
  part.ordinal = stream.posted++;
  UnexpectedMessage* unexpected = stream.early.front();
  if (part.receive->fault) {
    // An earlier buffer of the group has failed. This one still uses up its message.
    if (unexpected != nullptr && unexpected->payload == nullptr) tell(Refuse{idOf(part)});
  } else {
    stream.waiting.pushBack(part);
    if (part.mr != nullptr) part.mr->addUser();
    if (unexpected != nullptr) {
      meet(part, *unexpected);
    } else if (fault_) {
      abort(*part.receive, fault_);
    } else if (stream.recentlyBulk != 0 && part.mr != nullptr) {
      // NCCL posts large buffers for small messages too, and a grant that is not used costs as much as a message.
      grantAhead(part);
    }
  }
  if (unexpected != nullptr) discard(*unexpected);
}

void Receiver::grantAhead(Part& part) {
  const size_t writable = std::min(part.capacity, part.mr->bytesFrom(part.data));
  const bool mayComeInBulk = writable > (part.isOnGpu() ? 0 : device_.eagerBytes);
  if (mayComeInBulk ? !needsBounceBuffer(part) : device_.isMedium(writable) && pollingOf(part) == Polling::None) {
    part.bytes = writable;
    part.landing = &partner_->mover->admit(part);
  }
}

Polling Receiver::pollingOf(const Part& part) const {
  const size_t registered = part.mr != nullptr ? part.mr->memory().bytes : 0;
  return p2p::pollingOf(registered, part.markedPolled, device_.engine.device().setup.lowLatencyBuffers);
}

bool Receiver::needsBounceBuffer(const Part& part) const {
  constexpr size_t kNcclSteps = 8;  // into which NCCL cuts a protocol's buffer; it receives one at a time
  const Polling polling = pollingOf(part);
  if (polling == Polling::None || part.isOnGpu() || isPassive()) return false;
  if (!part.markedPolled && part.capacity * kNcclSteps > part.mr->memory().bytes) return false;
  const fabric::Traits& traits = device_.engine.device().traits;
  return !(polling == Polling::Words ? traits.landsWholeWords : traits.landsInOrder128);
}

void Receiver::meet(Part& part, UnexpectedMessage& unexpected) {
  if (unexpected.payload != nullptr) return copyOut(part, unexpected.payload->span());
  if (fault_ || unexpected.withdrawn) return abort(*part.receive, fault_ ? fault_ : withdrawal());
  expect(part, unexpected.bytes, unexpected.bulk);
}

bool Receiver::on(const Eager& message, std::span<const std::byte> payload) {
  return payload.size() <= device_.eagerBytes && arrive(message.id, payload.size(), false, &payload);
}

bool Receiver::on(const Announce& message) {
  return (message.bulk || message.bytes <= device_.eagerBytes) &&
         arrive(message.id, message.bytes, message.bulk, nullptr);
}

bool Receiver::arrive(const MessageId& id, size_t bytes, bool bulk, const std::span<const std::byte>* payload) {
  Stream& stream = streams_[id.tag];
  if (fault_ || id.ordinal != stream.arrived++) return false;
  stream.recentlyBulk = static_cast<uint8_t>(stream.recentlyBulk << 1 | (bulk || device_.isMedium(bytes) ? 1 : 0));
  if (precedes(id.ordinal, stream.posted)) {
    Part* part = stream.waiting.front();
    const bool cancelled = part == nullptr || part->ordinal != id.ordinal;
    if (payload != nullptr) {
      if (!cancelled) copyOut(*part, *payload);
      owe(bytes);
    } else if (cancelled) {
      tell(Refuse{{remoteId_, id.tag, id.ordinal}});
    } else {
      expect(*part, bytes, bulk);
    }
    return true;
  }
  return keep(stream, id.ordinal, bytes, bulk, payload);
}

bool Receiver::keep(Stream& stream, uint32_t ordinal, size_t bytes, bool bulk,
                    const std::span<const std::byte>* payload) {
  if (unexpectedCount_ == kMostUnexpectedMessages || (payload != nullptr && heldCost_ + eagerCost(bytes) > kCommWindow))
    return false;
  link::PacketPool& packets = device_.engine.device().packets;
  link::Packet* copy = payload != nullptr ? packets.copyOf(*payload) : nullptr;
  if (payload != nullptr && copy == nullptr) {
    partner_->peer.fail(packets.shortage());
    return true;
  }
  UnexpectedMessage& unexpected = pools_.unexpectedMessages.make();
  unexpected.bytes = bytes;
  unexpected.payload = copy;
  unexpected.bulk = bulk;
  unexpected.ordinal = ordinal;
  stream.early.pushBack(unexpected);
  ++unexpectedCount_;
  if (copy != nullptr) heldCost_ += eagerCost(bytes);
  return true;
}

void Receiver::copyOut(Part& part, std::span<const std::byte> payload) {
  if (!fits(part, payload.size())) return;
  if (part.isOnGpu() && !payload.empty()) return copyToGpu(part, payload);
  // What a comm that was taken over receives, the CPU reads next.
  if (payload.size() >= device_.streamedFrom && !isPassive() && pollingOf(part) == Polling::None) [[unlikely]] {
    base::streamWholeWords(part.data, payload);
  } else {
    base::copyWholeWords(part.data, payload);
  }
  part.bytes = payload.size();
  release(part, Exposure::None);
  settle(part);
}

void Receiver::copyToGpu(Part& part, std::span<const std::byte> payload) {
  if (!isRegistered(part, payload.size())) return;
  release(part, Exposure::None);
  part.bytes = payload.size();
  part.copying = true;
  copying_.pushBack(part);
  const Result<Landing*> copy = device_.copier.start(part, payload);
  if (!copy) return abort(*part.receive, faultFor(copy.error()));
  part.landing = *copy;
}

void Receiver::expect(Part& part, size_t bytes, bool bulk) {
  if (!fits(part, bytes)) return;
  part.announced = true;
  streams_[part.tag].announced.pushBack(part);
  if (!bulk) {
    release(part, Exposure::None);
    part.bytes = bytes;
    returnCredit();
    tell(Pull{idOf(part)});
  } else if (isRegistered(part, bytes)) {
    part.bytes = bytes;
    if (part.landing == nullptr) {
      Mover& mover = *partner_->mover;
      const Result<Landing*> admitted =
          needsBounceBuffer(part) ? bounceBuffers_.admit(mover, part) : &mover.admit(part);
      if (!admitted) return abort(*part.receive, faultFor(admitted.error()));
      part.landing = *admitted;
    }
    part.landing->expect();
  }
}

bool Receiver::fits(Part& part, size_t bytes) {
  if (bytes <= part.capacity) return true;
  refuseTooLarge(part, bytes);
  return false;
}

void Receiver::refuseTooLarge(Part& part, size_t bytes) {
  release(part, Exposure::None);
  tell(Refuse{idOf(part), true, static_cast<uint32_t>(part.capacity)});
  abort(
      *part.receive,
      makeFault({Status::InvalidUsage,
                 base::format("{} sent {} bytes (tag {}) to a receive of only {}. Likely cause: the ranks disagree on "
                              "a collective's size, or on NCCL's settings",
                              peerName(), bytes, part.tag, part.capacity)}));
}

bool Receiver::isRegistered(Part& part, size_t bytes) {
  if (part.mr != nullptr && part.mr->bytesFrom(part.data) >= bytes) return true;
  release(part, Exposure::None);
  abort(*part.receive, makeFault({Status::InvalidArgument,
                                  base::format("cannot receive {} bytes from {}: the buffer is not all within the "
                                               "memory handle's range",
                                               bytes, peerName())}));
  return false;
}

bool Receiver::on(const Pulled& message, std::span<const std::byte> payload) {
  Part* part = streams_[message.id.tag].announced.find([&](const Part& p) { return p.ordinal == message.id.ordinal; });
  if (part == nullptr) return true;
  if (part->landing != nullptr || payload.size() != part->bytes) return false;
  copyOut(*part, payload);
  return true;
}

bool Receiver::on(const Withdraw& message) {
  Stream& stream = streams_[message.id.tag];
  const auto named = [&](const auto& candidate) { return candidate.ordinal == message.id.ordinal; };
  if (Part* part = stream.announced.find(named)) {
    const SharedFault fault = withdrawal();
    release(*part, Exposure::None);
    abort(*part->receive, fault);
  } else if (UnexpectedMessage* unexpected = stream.early.find(named)) {
    unexpected->withdrawn = true;
  }
  return true;
}

// A message that was announced and not withdrawn has been delivered, and only its immediates are still to be read.
bool Receiver::on(const SenderClosed& /*message*/) {
  fault_ = makeFault({Status::RemoteError, base::format("{} has closed its end of the connection. Likely cause: that "
                                                        "rank aborted or finished early; see its log",
                                                        peerName())});
  for (auto& [tag, stream] : streams_) {
    for (Part& part : stream.waiting) release(part, Exposure::None);
  }
  for (auto& [tag, stream] : streams_) {
    while (Part* part = stream.waiting.front()) abort(*part->receive, fault_);
  }
  return true;
}

SharedFault Receiver::withdrawal() {
  return faultFor({Status::RemoteError, base::format("{} gave up a send that it had begun. Likely cause: that rank is "
                                                     "aborting; see its log",
                                                     peerName())});
}

void Receiver::release(Part& part, Exposure exposure) {
  if (part.landing != nullptr) std::exchange(part.landing, nullptr)->cancel(exposure);
}

void Receiver::settle(Part& part) {
  part.unlink();
  if (part.mr != nullptr) std::exchange(part.mr, nullptr)->removeUser();
  --part.receive->unfinished;
}

// The whole group ends with its first failure, so that none of its buffers is written after the error is reported.
void Receiver::abort(Receive& receive, const SharedFault& fault) {
  if (receive.fault) return;
  receive.fault = fault;
  --openReceives_;
  noteIfCancelling();
  for (Part& part : receive.parts()) {
    if (!part.linked()) continue;
    if (!part.copying && (part.announced || part.landing != nullptr)) tell(Refuse{idOf(part)});
    release(part, Exposure::Writing);
    settle(part);
  }
}

void Receiver::owe(size_t bytes) {
  if (partner_ == nullptr) return;
  owedCost_ += eagerCost(bytes);
  if (owedCost_ >= kCommWindow / 4) return returnCredit();
  if (!Link<OwingCredit>::linked()) partner_->owingCredit.pushBack(*this);
}

void Receiver::returnCredit() {
  Link<OwingCredit>::unlink();
  if (owedCost_ > 0 && !fault_) tellSoon(Credit{remoteId_, static_cast<uint32_t>(owedCost_)});
  owedCost_ = 0;
}

void Receiver::discard(UnexpectedMessage& unexpected) {
  if (unexpected.payload != nullptr) {
    unexpected.payload->release();
    heldCost_ -= eagerCost(unexpected.bytes);
    owe(unexpected.bytes);
  }
  pools_.unexpectedMessages.destroy(unexpected);
  --unexpectedCount_;
}

void Receiver::endRequests(const CancelFilter& filter, const SharedFault& fault) {
  for (Receive& receive : receives_) {
    const std::span<Part> parts = receive.parts();
    if (std::any_of(parts.begin(), parts.end(), [&](const Part& part) { return part.linked() && filter.hits(part); })) {
      abort(receive, fault);
    }
  }
}

// A message that is being copied has arrived, and needs its sender no more.
void Receiver::endAllRequests(const SharedFault& fault) {
  Link<OwingCredit>::unlink();
  for (Receive& receive : receives_) {
    const std::span<Part> parts = receive.parts();
    if (std::any_of(parts.begin(), parts.end(), [](const Part& part) { return part.linked() && !part.copying; })) {
      abort(receive, fault);
    }
  }
}

// A bulk send ends only when the fabric confirms it, or when ReceiverClosed arrives. A heartbeat that has gone there
// and back since shows that the confirmation had its chance.
void Receiver::awaitConfirmation() noexcept try {
  link::Peer& peer = partner_->peer;
  if (lastBulk_.at == link::Time{} || peer.rails().echoes().heardUpTo() > lastBulk_.at) return;
  device_.deliveries.add(peer, {peer.channel().latest(), lastBulk_}, Deliveries::Content::Confirmation);
} catch (const std::bad_alloc&) {
  device_.engine.onOutOfMemory();
}

void Receiver::close() {
  const Lock lock(device_.mutex);
  dispose();
}

void Receiver::dispose() {
  handOverDelivery();
  const bool senderIsOpen = !std::exchange(fault_, device_.closed);
  endAllRequests(fault_);
  while (Part* part = copying_.front()) abort(*part->receive, fault_);
  device_.flusher.dropThoseOf(this);
  if (tell(ReceiverClosed{remoteId_}) && senderIsOpen && !isPassive()) awaitConfirmation();
  while (Receive* receive = receives_.front()) pools_.receives.destroy(*receive);
  for (auto& [tag, stream] : streams_) {
    while (UnexpectedMessage* unexpected = stream.early.front()) discard(*unexpected);
  }
  device_.receivers.erase(id_);
  delete this;
}

}  // namespace weft::p2p
