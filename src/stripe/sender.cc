#include "stripe/sender.h"

#include <algorithm>
#include <utility>

namespace weft::rdma {
namespace {

// Messages go in order, which keeps NCCL's pipeline moving, but a huge one steps back after this much.
constexpr size_t kTurnBytes = size_t{4} << 20;
// NCCL keeps few messages in flight and waits for each, so even one message is shared out among all lanes.
constexpr size_t kSmallestShare = size_t{64} * 1024;

}  // namespace

void Message::cancel() { writer.cancel(*this); }

void Stripe::complete(const fabric::Completion& completion) {
  if (message != nullptr) message->writer.onCompletion(*this, completion);
  pools.stripes.destroy(*this);
}

Writer::Writer(link::Peer& peer, WriterPools& pools) : peer_(peer), lanes_(peer.outLanes()), pools_(pools) {
  lanes_.observe(*this);
}

Writer::~Writer() {
  while (Stripe* stripe = askedAbout_.front()) pools_.stripes.destroy(*stripe);
}

void Writer::prepare() {
  if (meters_.empty()) meterLanes();
  if (!lanes_.anyOpen()) lanes_[peer_.rails().likeliest()].want();
}

void Writer::meterLanes() {
  const link::Rails& rails = peer_.rails();
  const double lanesPerRail = static_cast<double>(lanes_.count()) / static_cast<double>(rails.count());
  for (size_t lane = 0; lane < lanes_.count(); ++lane) {
    // Each rail's first lane has the rail's own number.
    const size_t rail = lanes_[lane].rail();
    meters_.push_back(lane == rail ? LaneMeter(rails.speedMbps(rail) * 1e6 / 8 / lanesPerRail, lanes_.count() == 1)
                                   : meters_[rail].sibling());
  }
}

p2p::Departure* Writer::depart(p2p::Transfer& send, std::span<const std::byte> terms) {
  const std::optional<Terms> granted = base::Reader(terms).read<Terms>();
  if (!granted) return nullptr;
  Message& message = pools_.messages.make(*this, send, *granted);
  message.wantsDone = !peer_.device().traits.hasImmediateData;
  message.longestRun =
      static_cast<uint32_t>(std::min<size_t>(kMaxRunBlocks, peer_.device().traits.maxBulkBytes / message.blockBytes));
  message.usualRun =
      static_cast<uint32_t>(divideUp(std::max(kSmallestShare, send.bytes / lanes_.count()), message.blockBytes));
  messages_.pushBack(message);
  queue_.pushBack(message);
  backlogBytes_ += send.bytes;
  lanes_.setBusy(true);
  peer_.device().clock.doubt();  // the caller may not have polled for long
  return &message;
}

void Writer::updateMeters() {
  for (size_t lane = 0; lane < meters_.size(); ++lane) {
    if (meters_[lane].update()) peer_.rails().noteRate(lanes_[lane].rail(), meters_[lane].rate());
  }
}

void Writer::dispatch() {
  updateMeters();
  if (backlogBytes_ > 0) dispatchBacklog();
}

void Writer::dispatchBacklog() {
  const Time now = peer_.device().clock.exactNow();
  LaneSet usable;
  for (size_t lane = 0; lane < lanes_.count(); ++lane) usable[lane] = lanes_[lane].canPost(now);
  while (backlogBytes_ > 0 && dispatchOne(usable, now)) {
  }
  if (backlogBytes_ == 0) return;
  // The first lane is given the chance to open before others are asked for.
  if (lanes_.anyOpening() && !lanes_.anyOpen()) return;
  lanes_.wantAll();
  if (lanes_.anyConnecting()) peer_.wake();
}

Demand Writer::demandOf(const Message& message, size_t owedBytes) const {
  const uint32_t longest = std::min(message.blocks - message.postedBlocks, message.longestRun);
  const uint32_t least =
      owedBytes == 0 ? 1 : std::min(static_cast<uint32_t>(divideUp(owedBytes, message.blockBytes)), longest);
  return {message.blockBytes, least, std::clamp(message.usualRun, least, longest), backlogBytes_};
}

// False if it is better to wait.
bool Writer::dispatchOne(LaneSet& usable, Time now) {
  Stripe* repeat = toResend_.front();
  Message& message = repeat != nullptr ? *repeat->message : *queue_.front();
  // The least stripe may be longer than one write can be.
  const bool continues = repeat == nullptr && message.owedToLane > 0 && usable[message.lane];
  const size_t owed =
      continues ? message.owedToLane : std::min(peer_.device().setup.leastStripeBytes, message.send.bytes);
  const Demand demand = repeat != nullptr
                            ? Demand{message.blockBytes, repeat->run.count, repeat->run.count, backlogBytes_}
                            : demandOf(message, owed);
  const std::optional<Choice> choice =
      continues ? Choice{message.lane, demand.fewestBlocks} : chooseStripe(meters_, usable, demand, now);
  if (!choice) return false;
  if (meters_[choice->lane].inFlight() > 0) lanes_.wantAll();

  const Run run = repeat != nullptr ? repeat->run : Run{message.postedBlocks, choice->blocks};
  if (!post(message, run, choice->lane, now)) {
    usable.reset(choice->lane);
    return true;
  }
  const size_t bytes = message.bytesOf(run);
  backlogBytes_ -= bytes;
  if (repeat != nullptr) {
    pools_.stripes.destroy(*repeat);
  } else {
    message.postedBlocks += run.count;
    message.lane = choice->lane;
    message.owedToLane = owed - std::min(owed, bytes);
    takeTurns(message, bytes);
  }
  return true;
}

bool Writer::post(Message& message, const Run& run, size_t lane, Time now) {
  link::OutLane& way = lanes_[lane];
  if (!way.canPost(now)) return false;
  const size_t offset = run.first * message.blockBytes;
  const size_t bytes = message.bytesOf(run);
  const Terms& terms = message.terms;
  const size_t remoteNic = peer_.rails().path(way.rail()).remote;
  const fabric::WriteTarget target{terms.address + offset, terms.keys[remoteNic < terms.keys.size() ? remoteNic : 0],
                                   ImmediateData{slotOf(terms.target_id), run}.pack()};
  Stripe& stripe = pools_.stripes.make(pools_, &message, run);
  if (!way.notePost(
          way.endpoint().write(way.peerAddr(), message.send.slice(offset, bytes, way.domain()), target, stripe))) {
    pools_.stripes.destroy(stripe);
    return false;
  }
  message.remoteNics |= fabric::nicBit(remoteNic);
  stripe.lane = lane;
  stripe.postedAt = now;
  inFlight_[lane].pushBack(stripe);
  meters_[lane].onPosted(bytes);
  return true;
}

void Writer::takeTurns(Message& message, size_t bytes) {
  turnBytes_ += bytes;
  const bool allPosted = message.postedBlocks == message.blocks;
  if (!allPosted && turnBytes_ < kTurnBytes) return;
  turnBytes_ = 0;
  message.base::Link<Queued>::unlink();
  if (!allPosted) queue_.pushBack(message);
}

void Writer::onCompletion(Stripe& stripe, const fabric::Completion& completion) {
  link::OutLane& way = lanes_[stripe.lane];
  const size_t bytes = stripe.message->bytesOf(stripe.run);
  if (!way.noteCompletion(completion, bytes)) return;
  stripe.unlink();
  meters_[stripe.lane].onDelivered(bytes, stripe.postedAt, peer_.device().clock.exactNow());
  if (backlogBytes_ > 0) peer_.wake();
  onDelivered(*stripe.message, stripe.run);
}

void Writer::onDelivered(Message& message, const Run& run) {
  message.deliveredBlocks += run.count;
  if (message.deliveredBlocks == message.blocks) finish(message);
}

void Writer::finish(Message& message) {
  if (message.wantsDone) peer_.channel().send(Done{message.terms.target_id, message.remoteNics});
  message.send.finish();
  forget(message);
}

void Writer::onLaneDropped(size_t lane) {
  meters_[lane].onDropped();
  while (Stripe* lost = inFlight_[lane].popFront()) {
    Message* message = std::exchange(lost->message, nullptr);
    if (message == nullptr || peer_.failed()) continue;
    Stripe& doubtful = pools_.stripes.make(pools_, message, lost->run);
    doubtful.lane = lane;
    askedAbout_.pushBack(doubtful);
    peer_.channel().send(Query{message->terms.target_id, lost->run});
  }
}

bool Writer::on(const Verdict& verdict) {
  Stripe* stripe = askedAbout_.popFront();
  if (stripe == nullptr) return false;
  if (stripe->message != nullptr && verdict.lacking) {
    ++peer_.rails().counters(lanes_[stripe->lane].rail()).retransmissions;
    toResend_.pushBack(*stripe);
    backlogBytes_ += stripe->message->bytesOf(stripe->run);
    peer_.wake();
    return true;
  }
  if (stripe->message != nullptr) onDelivered(*stripe->message, stripe->run);
  pools_.stripes.destroy(*stripe);
  return true;
}

// A message that we no longer know has either been delivered, or was withdrawn before this answer.
bool Writer::on(const Doubt& doubt) {
  if (Message* message = messages_.find([&](const Message& m) { return m.terms.target_id == doubt.target_id; })) {
    message->wantsDone = true;
  } else {
    peer_.channel().send(Done{doubt.target_id, fabric::kAllNics});
  }
  return true;
}

void Writer::cancel(Message& message) {
  const auto disown = [&](base::List<Stripe>& stripes) {
    bool any = false;
    for (Stripe& stripe : stripes) {
      if (stripe.message != &message) continue;
      stripe.message = nullptr;
      any = true;
    }
    return any;
  };
  LaneSet carrying;
  for (size_t lane = 0; lane < lanes_.count(); ++lane) carrying[lane] = disown(inFlight_[lane]);
  disown(askedAbout_);
  // A stray on a shared endpoint can read its source even after the verdict on it.
  peer_.device().endpoints.cancelOrphanedPosts();
  for (size_t lane = 0; lane < lanes_.count(); ++lane) {
    if (carrying[lane]) lanes_[lane].drop(link::Pending::Recall);
  }
  while (Stripe* stripe = toResend_.find([&](const Stripe& s) { return s.message == &message; })) {
    backlogBytes_ -= message.bytesOf(stripe->run);
    pools_.stripes.destroy(*stripe);
  }
  if (message.postedBlocks < message.blocks)
    backlogBytes_ -= message.send.bytes - message.postedBlocks * message.blockBytes;
  forget(message);
}

void Writer::forget(Message& message) {
  pools_.messages.destroy(message);
  lanes_.setBusy(!messages_.empty());
}

}  // namespace weft::rdma
