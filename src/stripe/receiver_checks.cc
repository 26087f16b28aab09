// How the receiver checks stripes against their checksums. A worker that has received a stripe has mostly done so.
//
// No checksum of ours guards libfabric's own header, so a write may come with a wrong address or length. Its target's
// own region keeps it out of other buffers, and its mask makes it fail. The rest of its target is then checked again.
#include <utility>

#include "base/text.h"
#include "stripe/receiver.h"
#include "stripe/stripe_mask.h"

namespace weft::stripe {

// Targets wait in line, since a sender needs its early grants in order.
void Receiver::exposeThroughOwnRegion(Target& target, size_t bytes) {
  if (target.region_ == nullptr) {
    const Result<fabric::ExactRegion*> region = target.mr_.acquireExactRegion({target.data_, bytes});
    if (!region) return onNoRegion(region.error());
    target.region_ = *region;
  }
  if (!target.linked()) awaitingRegion_.pushBack(target);
  if (awaitingRegion_.front() == &target) exposeIfRegionIsReady(target);
  if (!awaitingRegion_.empty()) peer_.wake();
}

bool Receiver::exposeIfRegionIsReady(Target& target) {
  const Result<bool> isReady = target.region_->isReady();
  if (!isReady) onNoRegion(isReady.error());
  if (!isReady || !*isReady) return false;
  target.unlink();
  exposeOrAwaitSlot(target);
  return true;
}

void Receiver::onNoRegion(const Error& error) {
  peer_.fail({error.status, base::format("cannot open a buffer to writes from {}: {}", peer_.name(), error.message)});
}

bool Receiver::on(const StripeWritten& written) {
  Target* target = find(written.targetId);
  if (target == nullptr || !hasChecksums_) return hasChecksums_;
  const uint32_t immediate = ImmediateData{slotOf(written.targetId), written.run}.encode();
  addCheck(*target, written.run, {.value = immediate, .checksum = written.checksum});
  finishIfFilled(*target);
  return true;
}

void Receiver::addCheck(Target& target, const BlockRun& run, const fabric::Completion& write) {
  // Damaged or forged immediate data must not make the list grow for ever.
  if (target.checkCount_ == 2 * kMaxBlocks) {
    StripeCheck* failed = target.checks_.find([](auto& check) { return check.state == StripeCheck::State::Failed; });
    if (failed == nullptr) return;
    destroy(target, *failed);
  }
  StripeCheck& check = checks_.make(run, write);
  target.checks_.pushBack(check);
  ++target.checkCount_;
  if (target.blocks_ != 0) settle(target, check);  // only the size says where a block begins
}

void Receiver::onSizeKnown(Target& target) {
  slots_.publish(*target.id_, {target.data_, target.bytes_});
  for (StripeCheck& check : target.checks_) settle(target, check);
}

void Receiver::settle(Target& target, StripeCheck& check) {
  const std::span<std::byte> place = bytesOfRun(std::span{target.data_, target.bytes_}, check.run);
  const uint32_t mask = maskOf(*target.id_, check.run, target.bytes_);
  if (!check.write.isChecked && !restoreStripe(place, mask, check.write)) {
    check.state = StripeCheck::State::Failed;
    peer_.send(ChecksumFailed{*target.id_});
    return;
  }
  check.state = StripeCheck::State::Passed;
  target.landed_.add(check.run);
  if (place.size() < sizeof mask) target.needsRecheck_ = true;  // a part of a mask proves too little
}

// A stripe that was reported missing may have landed on others that had passed, even if its write never completed.
// Now that all have passed, no write is under way, so this check is final. Returns whether all are still right.
bool Receiver::recheck(Target& target) {
  target.needsRecheck_ = false;
  bool allAreRight = true;
  for (StripeCheck* next = target.checks_.front(); next != nullptr;) {
    StripeCheck& check = *std::exchange(next, target.checks_.after(*next));
    if (check.state != StripeCheck::State::Passed) continue;
    if (restoreStripe(bytesOfRun(std::span{target.data_, target.bytes_}, check.run), 0, check.write)) continue;
    allAreRight = false;
    target.landed_.remove(check.run);
    destroy(target, check);  // it is missing and not damaged, since its own rail is not to blame
  }
  if (!allAreRight) peer_.send(StripesOverwritten{*target.id_});
  return allAreRight;
}

void Receiver::destroy(Target& target, StripeCheck& check) {
  --target.checkCount_;
  checks_.destroy(check);
}

void Receiver::dropChecks(Target& target) {
  slots_.withdraw(*target.id_);
  while (StripeCheck* check = target.checks_.front()) destroy(target, *check);
}

}  // namespace weft::stripe
