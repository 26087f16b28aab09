#include "match/loopback.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace weft::match {
namespace {

using link::Time;
using namespace std::chrono_literals;

constexpr size_t kMostPostedErrands = 128;  // per NIC
// Both double with each fault.
constexpr Time kFirstErrandPatience = 300ms;
constexpr Time kFirstErrandPause = 1ms;
constexpr Time kShortestErrandTimeout = 10s;

}  // namespace

void Loopback::Attempt::complete(const fabric::Completion& completion) {
  Loopback& loopback = *way.owner;
  if (errand != nullptr) loopback.onCompletion(way, *errand, completion.error);
  loopback.attempts_.destroy(*this);
}

Loopback::Loopback(link::Device& device, fabric::Access stagingAccess)
    : device_(device), staging_(device.setup, device.keys, stagingAccess) {
  for (size_t nic = 0; nic < ways_.size(); ++nic) {
    ways_[nic].owner = this;
    ways_[nic].nic = nic;
  }
}

void Loopback::start(Errand& errand) {
  errand.startedAt_ = device_.clock.refresh();
  if (unfinished_++ == 0) progressAt_ = errand.startedAt_;
  waiting_.pushBack(errand);
  tryToPost(errand);
}

void Loopback::cancel(Errand& errand) {
  if (errand.attempt_ != nullptr) close(errand.attempt_->way);
  errand.unlink();
  if (--unfinished_ > 0) return;
  for (Way& way : ways_) way.backoff.reset();
}

void Loopback::service() {
  for (Way& way : ways_) {
    if (way.postedCount > 0 && device_.now() - way.progressAt > patienceWith(way)) onFault(way, "it does not answer");
  }
  // A fault only adds to the end of the list.
  for (Errand* errand = waiting_.front(); errand != nullptr;) {
    Errand* next = waiting_.after(*errand);
    tryToPost(*errand);
    errand = next;
  }
  giveUpIfStuck();
}

void Loopback::tryToPost(Errand& errand) try {
  const Time now = device_.now();
  Way& way = ways_[errand.nic.value_or(preferredNic_)];
  if (now < way.reopenAt || !way.backoff.due(now) || way.postedCount == kMostPostedErrands) {
    return;
  }
  if (!way.origin) {
    if (const Result<void> opened = open(way); !opened) return onFault(way, opened.error().message);
  }

  Attempt& attempt = attempts_.make(way, errand);
  const uint64_t key = errand.far->key(way.nic);
  const fabric::Posting posting =
      errand.notice ? way.origin->write(way.toTarget, errand.near, {errand.farAddress, key, *errand.notice}, attempt)
                    : way.origin->read(way.toTarget, errand.near, {errand.farAddress, key}, attempt);
  if (posting == fabric::Posting::Pending) {
    errand.attempt_ = &attempt;
    way.posted.pushBack(errand);
    if (way.postedCount++ == 0) way.progressAt = now;
    way.backoff.reset();
    return;
  }
  attempts_.destroy(attempt);
  if (posting != fabric::Posting::Busy) {
    onFault(way, "the provider refused the transfer");
  } else if (way.postedCount == 0 && way.backoff.refusedFor(now) > patienceWith(way)) {
    onFault(way, "it does not reach itself");
  } else {
    way.backoff.refused(now);
  }
} catch (const std::bad_alloc&) {
  // The errand is still waiting, and is tried again.
}

Result<void> Loopback::open(Way& way) {
  Result<std::shared_ptr<link::LanePort>> target = device_.ports.forLane(link::Direction::Inbound, way.nic, 0);
  if (!target) return failure(target.error());
  Result<std::unique_ptr<fabric::Port>> origin = device_.ports.openInControlDomain(way.nic);
  if (!origin) return failure(origin.error());
  const Result<fabric::Route> toTarget = (*origin)->addRoute((*target)->port().address());
  if (!toTarget) return failure(toTarget.error());
  const Result<fabric::Route> toOrigin = (*target)->port().addRoute((*origin)->address());
  if (!toOrigin) return failure(toOrigin.error());
  way.target = std::move(*target);
  way.target->admit(way);
  way.origin = std::move(*origin);
  way.toTarget = *toTarget;
  way.toOrigin = *toOrigin;
  return {};
}

// The fence. What was posted waits for another try.
void Loopback::close(Way& way) {
  if (!way.origin) return;
  way.origin.reset();
  way.unlink();
  const std::shared_ptr<link::LanePort> target = std::move(way.target);
  if (target->isOpen()) target->port().removeRoute(way.toOrigin);
  if (way.posted.find([](const Errand& errand) { return errand.notice.has_value(); }) != nullptr) target->close();
  while (Errand* errand = way.posted.front()) {
    std::exchange(errand->attempt_, nullptr)->errand = nullptr;
    waiting_.pushBack(*errand);
  }
  way.postedCount = 0;
}

void Loopback::onCompletion(Way& way, Errand& errand, int error) {
  if (error != 0) return onFault(way, base::explainErrno(error));
  errand.attempt_ = nullptr;
  errand.unlink();
  --way.postedCount;
  --unfinished_;
  way.faults = 0;
  progressAt_ = way.progressAt = device_.now();
  errand.onDone(way.nic);
}

void Loopback::onFault(Way& way, const std::string& cause) {
  constexpr unsigned kMostDoublings = 9;
  close(way);
  way.backoff.reset();
  lastFault_ = base::format("{}: {}", device_.nics[way.nic].name, cause);
  way.reopenAt = device_.now() + kFirstErrandPause * (1 << std::min(way.faults++, kMostDoublings));
  if (way.nic == preferredNic_) preferredNic_ = (way.nic + 1) % device_.nics.size();
}

Time Loopback::patienceWith(const Way& way) {
  constexpr unsigned kMostDoublings = 3;
  return kFirstErrandPatience * (1 << std::min(way.faults, kMostDoublings));
}

// An errand that names its NIC gains nothing from the progress of the others.
void Loopback::giveUpIfStuck() {
  if (device_.setup.peerTimeout == Time{}) return;
  const Time timeout = std::max(device_.setup.peerTimeout, kShortestErrandTimeout);
  const auto isStuck = [&](const Errand& errand) {
    return device_.now() - (errand.nic ? errand.startedAt_ : progressAt_) >= timeout;
  };
  for (Way& way : ways_) {
    if (way.faults > 0 && way.posted.find(isStuck) != nullptr) close(way);
  }
  const Errand* stuck = waiting_.find(isStuck);
  if (stuck == nullptr) return;
  const std::optional<size_t> nic = stuck->nic;
  const std::string what =
      nic ? base::format("cannot make sure that the GPU sees what {} has received: that NIC", device_.nics[*nic].name)
          : "every NIC of this device";
  const SharedFault fault = makeFault(
      {Status::SystemError,
       base::format("{} has been unable to reach GPU memory for {:.0f} s ({}). Likely cause: a link is down, or PCI "
                    "access control (ACS) or an IOMMU keeps the NIC from the GPU; NCCL_NET_GDR_LEVEL=LOC does without "
                    "GPUDirect",
                    what, link::seconds(timeout), lastFault_)});
  // Those that wait for the same reason end with it, so that there is one error.
  for (Way& way : ways_) {
    if (way.faults > 0) close(way);
  }
  const auto endsToo = [&](const Errand& other) {
    return other.nic == nic || isFaulty(other.nic.value_or(preferredNic_));
  };
  while (Errand* errand = waiting_.find(endsToo)) {
    errand->unlink();
    --unfinished_;
    errand->onFailed(fault);
  }
}

}  // namespace weft::match
