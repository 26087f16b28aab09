#include "stripe/receiver.h"

#include <utility>

namespace weft::stripe {
namespace {

// Buffers that are exposed early may never be used, so they must not take the slots that expected ones need.
constexpr size_t kMostEarlySlots = kMaxSlots / 2;
constexpr size_t kMostOpenQueries = size_t{1} << 16;

}  // namespace

Receiver::~Receiver() {
  WEFT_ASSERT(exposed_.empty() && awaitingRegion_.empty() && awaitingSlot_.empty(),
              "a failed peer's targets are cancelled");
}

void Receiver::exposeEarly(Target& target, size_t room) {
  hasChecksums_ ? exposeThroughOwnRegion(target, room) : exposeOrAwaitSlot(target);
}

void Receiver::expect(Target& target, size_t bytes) {
  target.bytes_ = bytes;
  target.blocks_ = blocksIn(bytes);
  if (!target.id_) return hasChecksums_ ? exposeThroughOwnRegion(target, bytes) : exposeOrAwaitSlot(target);
  if (target.mayHaveLostImmediates_) peer_.send(ImmediatesLost{*target.id_});
  if (hasChecksums_) onSizeKnown(target);
  finishIfFilled(target);
}

void Receiver::exposeOrAwaitSlot(Target& target) {
  const bool isExpected = target.blocks_ != 0;
  if (!isExpected && slots_.taken() >= kMostEarlySlots) return;
  if (!expose(target) && isExpected) awaitingSlot_.pushBack(target);
}

bool Receiver::expose(Target& target) {
  target.id_ = slots_.take(target, peer_.pollEpoch());
  if (!target.id_) return false;
  exposed_.pushBack(target);
  const fabric::Traits& traits = peer_.traits();
  const fabric::Region& region = hasChecksums_ ? target.region_->region() : target.mr_.region(0);
  const uint64_t address =
      hasChecksums_ ? fabric::remoteAddress(traits, target.data_, 0) : target.mr_.remoteAddressOf(traits, target.data_);
  RemoteBuffer remote{*target.id_, address, {}};
  const size_t keys = traits.providerPicksKeys ? peer_.localNics() : 1;
  for (size_t nic = 0; nic < keys; ++nic) remote.keys.push(region.key(nic));
  if (hasChecksums_ && target.blocks_ != 0) onSizeKnown(target);
  target.onExposed(remote);
  return true;
}

void Receiver::cancel(Target& target, bool fence) {
  // A sender that gives up relies on those. It has announced whatever it began to write, so an unused grant needs none.
  if (target.id_ && target.blocks_ != 0) peer_.inLanes().finishFences();
  forget(target);
  if (fence && target.id_) peer_.inLanes().fenceAll();
}

void Receiver::finish(Target& target) {
  if (target.needsRecheck_ && !recheck(target)) return;
  if (hasChecksums_) peer_.sendSoon(TransferChecked{*target.id_});
  forget(target);
  target.onFilled(target.nics_);
}

void Receiver::forget(Target& target) {
  if (hasChecksums_ && target.id_) dropChecks(target);
  // Stripes may have landed whose immediate data a worker or the NIC still holds. That must be queued before the slot
  // is freed, or it would count for the slot's next target. Catching up also ends a worker's check of it.
  if (peer_.traits().hasImmediateData && target.landed_.count() < target.blocks_) peer_.inLanes().catchUp();
  if (target.id_) slots_.give(*target.id_, peer_.pollEpoch());
  if (target.region_ != nullptr) std::exchange(target.region_, nullptr)->release();
  target.unlink();
}

void Receiver::onInLaneClosed() {
  for (auto& open : queries_) open.receivedAt = peer_.pollEpoch().mark();  // its fence may have been put off until now
  if (!peer_.traits().hasImmediateData) return;
  for (Target& target : exposed_) {
    const bool isNews = !std::exchange(target.mayHaveLostImmediates_, true);
    if (isNews && target.blocks_ != 0) peer_.send(ImmediatesLost{*target.id_});
  }
}

bool Receiver::onMessage(uint8_t type, base::Reader& reader) {
  const auto handle = [&](const auto& message) { return this->on(message); };
  if (type == TransferDone::kType) return base::decodeInto<TransferDone>(reader, handle);
  if (type == StripeWritten::kType) return base::decodeInto<StripeWritten>(reader, handle);
  return type == StripeQuery::kType && base::decodeInto<StripeQuery>(reader, handle);
}

// Nothing more of the stripe can land, but its immediate data may still be queued. The answer waits until that is read.
bool Receiver::on(const StripeQuery& query) {
  if (queries_.size() == kMostOpenQueries) return false;
  if (hasChecksums_) peer_.inLanes().catchUp();
  queries_.push_back({query, peer_.pollEpoch().mark()});
  peer_.wake();
  return true;
}

bool Receiver::on(const TransferDone& done) {
  Target* target = find(done.targetId);
  if (target == nullptr) return true;
  if (target->blocks_ == 0 || hasChecksums_) return false;
  target->nics_ |= static_cast<fabric::NicSet>(done.nics & peer_.inLanes().nicsUsed());
  finish(*target);
  return true;
}

void Receiver::service() {
  while (!queries_.empty() && peer_.pollEpoch().handled(queries_.front().receivedAt) && !peer_.inLanes().isFencing()) {
    const std::optional<StripeStatus> status = answer(queries_.front().query);
    if (!status) break;
    peer_.send(*status);
    queries_.pop_front();
  }
  while (!awaitingRegion_.empty() && exposeIfRegionIsReady(*awaitingRegion_.front())) {
  }
  if (!queries_.empty() || !awaitingRegion_.empty()) peer_.wake();
  while (!awaitingSlot_.empty() && expose(*awaitingSlot_.front())) {
  }
}

Target* Receiver::find(TargetId id) const {
  Target* target = slots_.find(slotOf(id));
  return target != nullptr && &target->receiver_ == this && target->id_ == id ? target : nullptr;
}

// A target that is gone misses nothing: it was filled, or the sender has been told that it was cancelled.
std::optional<StripeStatus> Receiver::answer(const StripeQuery& query) {
  Target* target = find(query.targetId);
  if (target == nullptr) return StripeStatus{};
  using enum StripeCheck::State;
  const auto checkIn = [&](StripeCheck::State state) {
    return target->checks_.find(
        [&](const StripeCheck& check) { return check.run == query.run && check.state == state; });
  };
  if (checkIn(AwaitsSize) != nullptr) return std::nullopt;
  if (target->landed_.has(query.run.first)) return StripeStatus{};
  if (hasChecksums_) target->needsRecheck_ = true;
  StripeCheck* failed = checkIn(Failed);
  const StripeStatus status{true, failed != nullptr};
  if (failed != nullptr) destroy(*target, *failed);
  return status;
}

}  // namespace weft::stripe
