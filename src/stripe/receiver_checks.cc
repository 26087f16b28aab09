// How the receiver checks stripes against their checksums, and unpacks those that are packed. A worker that has
// received a stripe has mostly done so already.
#include <utility>

#include "base/crc32c.h"
#include "base/text.h"
#include "stripe/packed_stripe.h"
#include "stripe/receiver.h"

namespace weft::stripe {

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
  if (target.blocks_ == 0) return;  // only the size says where a block begins
  // After a failure a worker's word is not enough: see settle.
  settle(target, check, (write.isChecked && !target.hasFailedACheck_) || unpackAndCheck(target, check));
}

void Receiver::onSizeKnown(Target& target) {
  slots_.publish(*target.id_, {target.data_, target.bytes_});
  for (StripeCheck& check : target.checks_) settle(target, check, unpackAndCheck(target, check));
}

bool Receiver::unpackAndCheck(const Target& target, StripeCheck& check) {
  if (ImmediateData::decode(check.write.value).isPacked) {
    unpackStripe(bytesOfRun(std::span{target.data_, target.bytes_}, check.run), check.write);
  }
  return isRight(target, check);
}

bool Receiver::isRight(const Target& target, const StripeCheck& check) {
  const std::span<const std::byte> bytes = bytesOfRun(std::span{target.data_, target.bytes_}, check.run);
  return !bytes.empty() && !ImmediateData::decode(check.write.value).isPacked &&
         base::crc32c(bytes, check.write.value) == check.write.checksum;
}

// No checksum of ours guards libfabric's own header. If the address there was damaged, a stripe that fails may have
// landed on others that have passed. So those are checked again.
void Receiver::settle(Target& target, StripeCheck& check, bool hasPassed) {
  using enum StripeCheck::State;
  check.state = hasPassed ? Passed : Failed;
  if (hasPassed) return target.landed_.add(check.run);
  target.hasFailedACheck_ = true;
  for (StripeCheck& other : target.checks_) {
    if ((other.state != Passed && other.state != Confirmed) || isRight(target, other)) continue;
    target.landed_.remove(other.run);
    if (std::exchange(other.state, Failed) == Confirmed) {
      peer_.fail({Status::RemoteError, base::format("the network has damaged the address of a write from {}, which "
                                                    "then overwrote data that cannot be sent again",
                                                    peer_.name())});
    }
  }
  peer_.send(ChecksumFailed{*target.id_});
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
