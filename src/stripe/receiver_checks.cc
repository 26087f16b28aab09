// How the receiver checks stripes against their checksums. Where a worker has received a stripe, that one does the
// work.
#include <algorithm>
#include <utility>

#include "base/crc32c.h"
#include "stripe/receiver.h"

namespace weft::stripe {

void StripeCheck::complete(const fabric::Completion& completion) {
  if (target == nullptr) return pool.destroy(*this);
  Target& checked = *target;
  checked.receiver_.onChecked(*this, completion.error == 0 && completion.checksum == expected);
  checked.receiver_.finishIfFilled(checked);
}

bool Receiver::on(const StripeWritten& written) {
  Target* target = find(written.targetId);
  if (target == nullptr || !hasChecksums_) return hasChecksums_;
  addCheck(*target, written.run, written.checksum, nullptr);
  finishIfFilled(*target);
  return true;
}

void Receiver::addCheck(Target& target, const BlockRun& run, uint32_t checksum, fabric::Domain* domain) {
  // Damaged or forged immediate data must not make the list grow for ever.
  if (target.checkCount_ == 2 * kMaxBlocks) {
    StripeCheck* failed = target.checks_.find([](auto& check) { return check.state == StripeCheck::State::Failed; });
    if (failed == nullptr) return;
    destroy(*failed);
  }
  ++target.checkCount_;
  StripeCheck& check = checks_.make(checks_, target, run, checksum, domain);
  target.checks_.pushBack(check);
  if (target.blocks_ != 0) start(check);  // only the size says where a block begins
}

void Receiver::startChecks(Target& target) {
  for (StripeCheck& check : target.checks_) start(check);
}

void Receiver::start(StripeCheck& check) {
  const Target& target = *check.target;
  const BlockRun& run = check.run;
  if (run.first + run.count > target.blocks_) return onChecked(check, false);
  const size_t blockBytes = blockBytesFor(target.bytes_);
  const std::span bytes(target.data_ + run.first * blockBytes,
                        target.data_ + std::min(target.bytes_, (run.first + run.count) * blockBytes));
  const uint32_t seed = ImmediateData{slotOf(*target.id_), run}.pack();
  if (check.domain != nullptr && check.domain->startChecksum(bytes, seed, check)) {
    check.state = StripeCheck::State::Running;
  } else {
    onChecked(check, base::crc32c(bytes, seed) == check.expected);
  }
}

void Receiver::onChecked(StripeCheck& check, bool isRight) {
  Target& target = *check.target;
  check.state = isRight ? StripeCheck::State::Passed : StripeCheck::State::Failed;
  if (!isRight) {
    peer_.send(ChecksumFailed{*target.id_});
    if (!check.hasPassedBefore) repeatChecks(target);
    return;
  }
  check.hasPassedBefore = true;
  std::exchange(check.mustRepeat, false) ? start(check) : target.landed_.add(check.run);
}

// No checksum of ours guards libfabric's own header. If the address there was damaged, the stripe that has failed may
// have landed on others that have passed.
void Receiver::repeatChecks(Target& target) {
  for (StripeCheck& check : target.checks_) {
    check.mustRepeat = check.state == StripeCheck::State::Running;
    if (check.state != StripeCheck::State::Passed) continue;
    target.landed_.remove(check.run);
    start(check);
  }
}

void Receiver::destroy(StripeCheck& check) {
  --check.target->checkCount_;
  checks_.destroy(check);
}

void Receiver::dropChecks(Target& target) {
  bool anyRunning = false;
  while (StripeCheck* check = target.checks_.popFront()) {
    check->target = nullptr;
    anyRunning |= check->state == StripeCheck::State::Running;
    if (check->state != StripeCheck::State::Running) checks_.destroy(*check);
  }
  if (anyRunning) peer_.inLanes().catchUp();  // so that no worker reads the buffer any more
}

}  // namespace weft::stripe
