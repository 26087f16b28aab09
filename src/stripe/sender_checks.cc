// How the sender learns whether stripes with checksums have arrived right.
#include <algorithm>
#include <utility>

#include "base/crc32c.h"
#include "stripe/sender.h"

namespace weft::stripe {

bool Sender::onWritten(Stripe& stripe) {
  Transfer& transfer = *stripe.transfer;
  const BlockRun& run = stripe.run;
  const TargetId id = transfer.remote_.targetId;
  if (!peer_.traits().hasImmediateData) {
    const std::span<const std::byte> bytes = bytesOfRun(std::span{transfer.source_.data, transfer.source_.bytes}, run);
    peer_.send(StripeWritten{id, run, base::crc32c(bytes, ImmediateData{slotOf(id), run}.encode())});
  }
  switch (transfer.verdict_) {
    case Transfer::Verdict::Awaited:
      keepWritten(stripe);
      return true;
    case Transfer::Verdict::Right:
      onDelivered(transfer, run.count);
      break;
    case Transfer::Verdict::Doubted:
      query(transfer, stripe);
      break;
  }
  return false;
}

void Sender::keepWritten(Stripe& stripe) {
  Transfer& transfer = *stripe.transfer;
  transfer.written_.pushBack(stripe);
  transfer.writtenBlocks_ += stripe.run.count;
  transfer.writtenAt_ = peer_.clock().now();
}

bool Sender::on(const TransferChecked& checked) {
  Transfer* transfer = find(checked.targetId);
  if (transfer == nullptr) return true;
  if (!hasChecksums_ || transfer->postedBlocks_ < transfer->blocks_) return false;
  noteProgress(transfer->source_.bytes);
  transfer->verdict_ = Transfer::Verdict::Right;
  while (Stripe* stripe = transfer->written_.front()) stripes_.destroy(*stripe);
  onDelivered(*transfer, std::exchange(transfer->writtenBlocks_, 0));
  return true;
}

bool Sender::on(const ChecksumFailed& failed) {
  if (Transfer* transfer = find(failed.targetId); transfer != nullptr && hasChecksums_) doubt(*transfer);
  return hasChecksums_;
}

bool Sender::on(const StripesOverwritten& overwritten) {
  Transfer* transfer = find(overwritten.targetId);
  if (!hasChecksums_ || (transfer != nullptr && transfer->verdict_ == Transfer::Verdict::Right)) return false;
  if (transfer == nullptr) return true;
  ++transfer->timesOverwritten_;
  queryWritten(*transfer);
  return true;
}

void Sender::doubt(Transfer& transfer) {
  if (transfer.verdict_ == Transfer::Verdict::Awaited) queryWritten(transfer);
}

void Sender::queryWritten(Transfer& transfer) {
  transfer.verdict_ = Transfer::Verdict::Doubted;
  transfer.writtenBlocks_ = 0;
  while (Stripe* stripe = transfer.written_.front()) {
    query(transfer, *stripe);
    stripes_.destroy(*stripe);
  }
}

void Sender::tick() {
  if (transfers_.empty()) return;
  countLanesInUse();
  // Immediate data that was damaged may name no transfer at all, and then the receiver has nothing to report.
  constexpr Time kVerdictWithin = std::chrono::milliseconds(100);
  for (Transfer& transfer : transfers_) {
    const bool allWritten = transfer.writtenBlocks_ == transfer.blocks_;
    if (allWritten && peer_.heardUpTo() - transfer.writtenAt_ > kVerdictWithin) doubt(transfer);
  }
}

}  // namespace weft::stripe
