#include "stripe/sender.h"

#include <new>
#include <utility>

#include "stripe/stripe_mask.h"
#include "stripe/stripe_size.h"

namespace weft::stripe {
namespace {

// Transfers go in order, which keeps NCCL's pipeline moving, but a huge one goes to the back after this much.
constexpr size_t kTurnBytes = size_t{4} << 20;
// After this many, no rail may let anything through, and resending at full speed would only burn the link and the CPU.
constexpr unsigned kMostDamagedInARow = 256;
// Stripes that land on each other more often than this may do so for ever, so that their passing is no progress.
constexpr unsigned kMostOverwrites = 2;

}  // namespace

void Stripe::complete(const fabric::Completion& completion) {
  const bool isNeeded = transfer != nullptr && sender.onCompletion(*this, completion);
  if (packer != nullptr) leavePacker();
  if (!isNeeded) pool.destroy(*this);
}

Sender::~Sender() {
  WEFT_ASSERT(transfers_.empty(), "a failed peer's transfers are cancelled");
  while (Stripe* stripe = queried_.front()) stripes_.destroy(*stripe);
}

void Sender::openLane() {
  if (meters_.empty()) makeMeters();
  if (!lanes_.anyOpen()) lanes_.likeliest().want();
}

void Sender::makeMeters() {
  countLanesInUse();
  std::array<double, link::kMaxRails> lanesOfRail{};
  std::array<size_t, link::kMaxRails> lanesMet{};  // beyond the first
  for (size_t lane = 0; lane < lanes_.count(); ++lane) ++lanesOfRail[lanes_[lane].rail()];
  for (size_t lane = 0; lane < lanes_.count(); ++lane) {
    const size_t rail = lanes_[lane].rail();
    const double guess = lanes_[lane].railSpeedMbps() * 1e6 / 8 / lanesOfRail[rail];
    meters_.push_back(lane == rail ? LaneMeter(guess, lanesInUse_ == 1) : meters_[rail].sibling());
    if (lane != rail && lanesMet[rail]++ + railsInUse_ >= kLanesForLightTraffic) meters_.back().keepInReserve();
  }
}

void Sender::countLanesInUse() {
  lanesInUse_ = std::max<size_t>(lanes_.countInUse(), 1);
  railsInUse_ = std::max<size_t>(lanes_.countRailsInUse(), 1);
  for (LaneMeter& meter : meters_) meter.setOnlyRail(railsInUse_ == 1);
}

void Sender::addSecondLane(size_t rail) {
  meters_.reserve(lanes_.count() + 1);  // no lane may be left without a meter
  if (!lanes_.addSecond(rail)) return;
  meters_.push_back(meters_[rail].sibling());
  countLanesInUse();
}

void Sender::start(Transfer& transfer) {
  const fabric::Traits& traits = peer_.traits();
  const size_t longest = longestStripeOf(transfer.source_.bytes, lanesInUse_, railsInUse_, openTransfers_);
  const size_t share = divideUp(longest, transfer.blockBytes_);
  transfer.blocksPerStripe_ =
      static_cast<uint32_t>(std::min({share, size_t{kMaxRunBlocks}, traits.maxBulkBytes / transfer.blockBytes_}));
  transfer.needsTransferDone_ = !traits.hasImmediateData && !hasChecksums_;
  transfers_.pushBack(transfer);
  ++openTransfers_;
  queue_.pushBack(transfer);
  backlogBytes_ += transfer.source_.bytes;
  lanes_.setBusy(true);
  peer_.clock().invalidate();  // the caller may not have polled for long
  Sender::service();
}

void Sender::service() {
  for (size_t lane = 0; lane < meters_.size(); ++lane) {
    if (!meters_[lane].update()) continue;
    lanes_[lane].noteRate(meters_[lane].rate());
    if (meters_[lane].fillsALongPath()) addSecondLane(lanes_[lane].rail());
  }
  if (backlogBytes_ > 0) postBacklog();
}

void Sender::postBacklog() {
  const Time now = peer_.clock().exactNow();
  if (!damageBackoff_.due(now)) return;
  link::LaneMask usable;
  for (size_t lane = 0; lane < lanes_.count(); ++lane) usable[lane] = lanes_[lane].canPost(now);
  while (backlogBytes_ > 0 && postNext(usable, now)) {
  }
  if (backlogBytes_ == 0) return;
  // The first lane is given the chance to open before others are asked for.
  if (lanes_.anyOpening() && !lanes_.anyOpen()) return;
  lanes_.wantAll();
  if (lanes_.anyRetrying()) peer_.wake();
}

// False if it is better to wait. A stripe that is resent keeps its run, since the receiver is asked about whole runs.
bool Sender::postNext(link::LaneMask& usable, Time now) {
  Stripe* resend = toResend_.front();
  Transfer& transfer = resend != nullptr ? *resend->transfer : *queue_.front();
  const uint32_t most = resend != nullptr
                            ? resend->run.count
                            : std::min(transfer.blocksPerStripe_, transfer.blocks_ - transfer.postedBlocks_);
  const Demand demand{transfer.blockBytes_, resend != nullptr ? most : 1, most, backlogBytes_,
                      transfer.source_.bytes <= kLongestLightTransfer};
  const std::optional<Choice> choice =
      chooseStripe(meters_, resend != nullptr ? avoiding(resend->lane, usable) : usable, demand, now);
  if (!choice) return false;
  if (meters_[choice->lane].inFlight() > 0) lanes_.wantAll();

  const BlockRun run = resend != nullptr ? resend->run : BlockRun{transfer.postedBlocks_, choice->blocks};
  if (!post(transfer, run, choice->lane, now, resend != nullptr && resend->wasWritten)) {
    usable.reset(choice->lane);
    return true;
  }
  const size_t bytes = transfer.bytesOf(run);
  backlogBytes_ -= bytes;
  if (resend != nullptr) {
    stripes_.destroy(*resend);
  } else {
    transfer.postedBlocks_ += run.count;
    takeTurns(transfer, bytes);
  }
  return true;
}

// Of the usable lanes, those least likely to have this lane's fault: on other NICs, or else on other rails.
link::LaneMask Sender::avoiding(size_t lane, link::LaneMask usable) const {
  link::LaneMask onOtherRails = usable;
  link::LaneMask onOtherNics = usable;
  for (size_t index = 0; index < lanes_.count(); ++index) {
    if (lanes_[index].rail() == lanes_[lane].rail()) onOtherRails.reset(index);
    if (lanes_[index].sharesANicWith(lanes_[lane])) onOtherNics.reset(index);
  }
  return onOtherNics.any() ? onOtherNics : onOtherRails.any() ? onOtherRails : usable;
}

bool Sender::post(Transfer& transfer, const BlockRun& run, size_t lane, Time now, bool wasWritten) {
  WEFT_ASSERT(run.valid() && run.first + run.count <= transfer.blocks_, "a stripe lies within its transfer");
  link::OutLane& outLane = lanes_[lane];
  if (!outLane.canPost(now)) return false;
  const size_t offset = run.first * transfer.blockBytes_;
  const size_t bytes = transfer.bytesOf(run);
  const RemoteBuffer& remote = transfer.remote_;
  const size_t nic = outLane.remoteNic();
  const fabric::WriteTarget target{remote.address + offset, remote.keys[nic < remote.keys.size() ? nic : 0],
                                   ImmediateData{slotOf(remote.targetId), run}.encode(),
                                   hasChecksums_ ? maskOf(remote.targetId, run, transfer.source_.bytes) : 0};
  Stripe& stripe = stripes_.make(*this, stripes_, &transfer, run);
  const fabric::Buffer source = transfer.source_.slice(offset, bytes, outLane.domain());
  stripe.wasWritten = wasWritten;
  stripe.meteredBytes = bytes;
  if (packer_ != nullptr ? !writeThroughPacker(outLane, source, target, stripe)
                         : !outLane.write(source, target, stripe)) {
    stripes_.destroy(stripe);
    return false;
  }
  stripe.lane = lane;
  stripe.postedAt = now;
  inFlight_[lane].pushBack(stripe);
  meters_[lane].onPosted(stripe.meteredBytes);
  return true;
}

bool Sender::writeThroughPacker(link::OutLane& lane, const fabric::Buffer& source, const fabric::WriteTarget& target,
                                Stripe& stripe) {
  stripe.packer = packer_;
  // A stripe that arrived damaged goes again as it is, so that no fault of packing can repeat.
  stripe.packing = packer_->begin(lane.domain(), source.bytes, !stripe.wasWritten);
  const bool packs = stripe.packing.buffer != nullptr;
  if (packs) stripe.meteredBytes = packer_->expectedWireBytes(source.bytes);
  const bool isPending = packs ? lane.writeStaged(source, target, stripe) : lane.write(source, target, stripe);
  if (!isPending) stripe.leavePacker();
  return isPending;
}

size_t Sender::tellPackerOfDelivery(Stripe& stripe, size_t bytes) {
  const size_t wireBytes = packer_->onDelivered(stripe.packing, bytes);
  if (wireBytes < bytes) peer_.traffic().packed += {bytes, wireBytes};
  return wireBytes;
}

void Sender::takeTurns(Transfer& transfer, size_t bytes) {
  turnBytes_ += bytes;
  const bool allPosted = transfer.postedBlocks_ == transfer.blocks_;
  if (!allPosted && turnBytes_ < kTurnBytes) return;
  turnBytes_ = 0;
  transfer.base::Link<InQueue>::unlink();
  if (!allPosted) queue_.pushBack(transfer);
}

bool Sender::onCompletion(Stripe& stripe, const fabric::Completion& completion) {
  const size_t bytes = stripe.transfer->bytesOf(stripe.run);
  const size_t wireBytes = packer_ != nullptr && completion.error == 0 ? tellPackerOfDelivery(stripe, bytes) : bytes;
  if (!lanes_[stripe.lane].noteCompletion(completion, wireBytes)) return false;
  stripe.unlink();
  // Only now, since a NIC that has lost its stripes may be dead, and could not flush.
  stripe.transfer->remoteNics_ |= fabric::nicBit(lanes_[stripe.lane].remoteNic());
  meters_[stripe.lane].onDelivered(stripe.meteredBytes, wireBytes, stripe.postedAt, peer_.clock().exactNow());
  if (backlogBytes_ > 0) peer_.wake();
  // A stripe that keeps arriving damaged is no progress.
  if (!std::exchange(stripe.wasWritten, true)) noteProgress(bytes);
  if (hasChecksums_) return onWritten(stripe);
  onDelivered(*stripe.transfer, stripe.run.count);
  return false;
}

void Sender::noteUndamaged() {
  if (std::exchange(damagedInARow_, 0) != 0) [[unlikely]]
    damageBackoff_.reset();
}

// What fits in one packet may pass where nothing longer does. So it does not renew the peer timeout while another
// transfer waits for a stripe that was lost.
void Sender::noteProgress(size_t bytes) {
  if (bytes > link::kMaxProbeBytes || transfersWithLosses_ == 0) lanes_.noteProgress();
}

void Sender::onDelivered(Transfer& transfer, uint32_t blocks) {
  noteUndamaged();
  transfer.deliveredBlocks_ += blocks;
  WEFT_ASSERT(transfer.deliveredBlocks_ <= transfer.postedBlocks_, "no block is delivered twice");
  if (transfer.deliveredBlocks_ == transfer.blocks_) finish(transfer);
}

void Sender::finish(Transfer& transfer) {
  if (transfer.needsTransferDone_) peer_.send(TransferDone{transfer.remote_.targetId, transfer.remoteNics_});
  forget(transfer);
  transfer.onDelivered();
}

void Sender::forget(Transfer& transfer) {
  --openTransfers_;
  if (transfer.hasLostAStripe_) {
    --transfersWithLosses_;
    lanes_.noteProgress();
  }
  transfer.base::Link<>::unlink();
  transfer.base::Link<InQueue>::unlink();
  lanes_.setBusy(!transfers_.empty());
}

void Sender::onOutLaneDropped(size_t lane, link::OrphanedPosts& orphans) {
  WEFT_ASSERT(!lanes_[lane].isOpen(), "a stripe is queried only after its lane has been fenced");
  meters_[lane].onDropped();
  while (Stripe* lost = inFlight_[lane].popFront()) {
    orphans.pushBack(*lost);
    Transfer* transfer = std::exchange(lost->transfer, nullptr);
    if (transfer != nullptr && !peer_.failed()) query(*transfer, *lost);
  }
}

// The lost stripe's object stays with the provider until its completion comes, so the query gets another.
void Sender::query(Transfer& transfer, const Stripe& stripe) noexcept try {
  Stripe& queried = stripes_.make(*this, stripes_, &transfer, stripe.run);
  queried.lane = stripe.lane;
  queried.wasWritten = stripe.wasWritten;
  queried_.pushBack(queried);
  peer_.send(StripeQuery{transfer.remote_.targetId, stripe.run});
} catch (const std::bad_alloc&) {
  peer_.failForLackOfMemory();
}

bool Sender::onMessage(uint8_t type, base::Reader& reader) {
  const auto handle = [&](const auto& message) { return this->on(message); };
  if (type == StripeStatus::kType) return base::decodeInto<StripeStatus>(reader, handle);
  if (type == TransferChecked::kType) return base::decodeInto<TransferChecked>(reader, handle);
  if (type == ChecksumFailed::kType) return base::decodeInto<ChecksumFailed>(reader, handle);
  if (type == StripesOverwritten::kType) return base::decodeInto<StripesOverwritten>(reader, handle);
  return type == ImmediatesLost::kType && base::decodeInto<ImmediatesLost>(reader, handle);
}

bool Sender::on(const StripeStatus& status) {
  Stripe* stripe = queried_.popFront();
  if (stripe == nullptr) return false;
  if (status.damaged) {
    lanes_[stripe->lane].noteDamage();
    const Time now = peer_.clock().now();
    if (++damagedInARow_ > kMostDamagedInARow && damageBackoff_.due(now)) damageBackoff_.noteFailure(now);
  }
  if (stripe->transfer != nullptr && status.missing) {
    lanes_[stripe->lane].countRetransmission();
    if (!std::exchange(stripe->transfer->hasLostAStripe_, true)) ++transfersWithLosses_;
    toResend_.pushBack(*stripe);
    backlogBytes_ += stripe->transfer->bytesOf(stripe->run);
    peer_.wake();
    return true;
  }
  if (stripe->transfer == nullptr) {
    lanes_.noteProgress();
  } else if (stripe->transfer->timesOverwritten_ <= kMostOverwrites) {
    noteProgress(stripe->transfer->bytesOf(stripe->run));
  }
  if (stripe->transfer != nullptr && hasChecksums_ && stripe->transfer->verdict_ != Transfer::Verdict::Right) {
    noteUndamaged();
    keepWritten(*stripe);
    return true;
  }
  if (stripe->transfer != nullptr) onDelivered(*stripe->transfer, stripe->run.count);
  stripes_.destroy(*stripe);
  return true;
}

// A transfer that we no longer know has been delivered, or else cancelled. In that case the user of this layer has
// queued a message that makes the receiver cancel its target, so our answer will find no target and be ignored.
bool Sender::on(const ImmediatesLost& lost) {
  if (hasChecksums_) return on(ChecksumFailed{lost.targetId});
  if (Transfer* transfer = find(lost.targetId)) {
    transfer->needsTransferDone_ = true;
  } else {
    peer_.send(TransferDone{lost.targetId, fabric::kAllNics});
  }
  return true;
}

Transfer* Sender::find(TargetId id) const {
  return transfers_.find([&](const Transfer& transfer) { return transfer.remote_.targetId == id; });
}

void Sender::cancel(Transfer& transfer) {
  const auto detachFrom = [&](base::List<Stripe>& stripes) {
    bool any = false;
    for (Stripe& stripe : stripes) {
      if (stripe.transfer != &transfer) continue;
      stripe.transfer = nullptr;
      any = true;
    }
    return any;
  };
  link::LaneMask pendingOn;
  for (size_t lane = 0; lane < lanes_.count(); ++lane) pendingOn[lane] = detachFrom(inFlight_[lane]);
  detachFrom(queried_);
  while (Stripe* stripe = transfer.written_.front()) stripes_.destroy(*stripe);
  peer_.releaseSource(transfer.source_, pendingOn);
  while (Stripe* stripe = toResend_.find([&](const Stripe& s) { return s.transfer == &transfer; })) {
    backlogBytes_ -= transfer.bytesOf(stripe->run);
    stripes_.destroy(*stripe);
  }
  if (transfer.postedBlocks_ < transfer.blocks_) {
    backlogBytes_ -= transfer.source_.bytes - transfer.postedBlocks_ * transfer.blockBytes_;
  }
  forget(transfer);
}

}  // namespace weft::stripe
