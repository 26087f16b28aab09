#include "ofi/domain.h"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <optional>
#include <vector>

#include "base/log.h"
#include "base/time_wait.h"
#include "base/try.h"
#include "ofi/advice.h"
#include "ofi/carrier.h"
#include "ofi/completion_queue.h"
#include "ofi/cxi_endpoint.h"
#include "ofi/descriptor_supply.h"
#include "ofi/efa_endpoint.h"
#include "ofi/endpoints.h"
#include "ofi/region.h"
#include "ofi/scarce_ports.h"
#include "ofi/standby_queue.h"

namespace weft::ofi {
namespace {

size_t rxmLockedBytesPerNic() {
  constexpr size_t kEndpoints = 3;
  constexpr size_t kBuffersPerEndpoint = 2048;
  constexpr size_t kOverhead = 512;
  constexpr size_t kDefaultBufferBytes = 16384;
  const char* chosen = std::getenv("FI_OFI_RXM_BUFFER_SIZE");
  const size_t bufferBytes = chosen != nullptr ? std::strtoul(chosen, nullptr, 0) : kDefaultBufferBytes;
  return kEndpoints * kBuffersPerEndpoint * (bufferBytes + kOverhead);
}

// rxm locks an endpoint's buffers only when it first connects, and if that fails it returns FI_EAGAIN for ever. So this
// fails up front if RLIMIT_MEMLOCK is too low for the buffers of all the provider's NICs.
Result<void> checkLockedMemory(fid_domain* domain, const ProviderInfo& provider) {
  rlimit limit{};
  if (provider.stack() != "verbs;ofi_rxm" || getrlimit(RLIMIT_MEMLOCK, &limit) != 0) return {};
  const size_t needed = provider.nics.size() * rxmLockedBytesPerNic();
  if (limit.rlim_cur >= needed || canLock(domain, limit.rlim_cur + 1)) return {};
  return fail(Status::SystemError, "its buffers alone take {} KiB: {}", needed / 1024, base::explainErrno(ENOMEM));
}

class Domain final : public fabric::Domain {
 public:
  explicit Domain(ProviderInfo provider) : provider_(std::move(provider)) {
    for (const NicInfo& offered : provider_.nics) nics_.push_back(offered.nic);
    members_ = static_cast<size_t>(std::ranges::count_if(provider_.nics, &NicInfo::isMember));
  }
  ~Domain() override {
    if (anyCqWakes_ >= 0) close(anyCqWakes_);
  }

  Result<void> openQueues(WaitObject waitObject) {
    for (size_t nic = 0; nic < nics_.size(); ++nic) {
      if (const size_t first = firstToShareWith(nic); first != nic) {
        cqOfNic_[nic] = cqOfNic_[first];
        continue;
      }
      cqOfNic_[nic] = static_cast<uint8_t>(cqs_.size());
      cqs_.push_back(
          WEFT_TRY(onNic("cannot open", nic, CompletionQueue::open(provider_, provider_.nics[nic], waitObject))));
      if (nic < members_ || nic == 0) memberCqs_ = cqs_.size();
    }
    if (cqs_.size() == 1 && !provider_.quirks.queuePerEndpoint()) onlyCq_ = cqs_.front().get();
    maySleep_ = waitObject == WaitObject::Fd;
    WEFT_TRY(onNic("cannot open", 0, checkLockedMemory(cqs_.front()->domain(), provider_)));
    return waitObject == WaitObject::Fd && cqs_.size() > 1 ? joinWakeDescriptors() : Result<void>();
  }

  [[nodiscard]] const fabric::Traits& traits() const override { return provider_.traits; }
  [[nodiscard]] std::span<const fabric::Nic> nics() const override { return nics_; }

  [[nodiscard]] fabric::Route routeTo(size_t nic, const base::IpAddress& target) const override {
    return routeFrom(provider_, nic, target);
  }

  Result<std::unique_ptr<fabric::Endpoint>> openEndpoint(size_t nic,
                                                         std::span<const fabric::Address> retired) override {
    return openEndpointFor(fabric::EndpointUse::Control, nic, retired);
  }

  Result<std::unique_ptr<fabric::Endpoint>> openEndpointFor(fabric::EndpointUse use, size_t nic,
                                                            std::span<const fabric::Address> retired) override {
    if (nic >= nics_.size()) return fail(Status::InternalError, "there is no NIC {}", nic);
    auto endpoint = WEFT_TRY(onNic("cannot open an endpoint on", nic, openBareEndpoint(use, nic, retired)));
    if (sparesPorts_) endpoint = sparingPorts(std::move(endpoint));
    if (cqOfNic_[nic] >= memberCqs_) endpoint = standbyQueues_[cqOfNic_[nic]].guard(std::move(endpoint), nic);
    return endpoint;
  }

  [[nodiscard]] bool holds(std::span<const std::byte> bytes) const override { return closing_.holds(bytes); }

  [[nodiscard]] fabric::Supply endpointSupply() override {
    return std::max(descriptors_.now(), hasHardlyAnyPorts_ ? fabric::Supply::Low : fabric::Supply::Plenty);
  }

  void watchCarrier() { carrier_.emplace(provider_.nics); }
  [[nodiscard]] fabric::NicSet nicsWithoutCarrier() override { return carrier_ ? carrier_->nicsWithoutCarrier() : 0; }

  [[nodiscard]] std::string shortage() const override {
    for (const auto& cq : cqs_) {
      if (!cq->shortage().empty()) return cq->shortage();
    }
    return {};
  }

  Result<std::unique_ptr<fabric::Region>> registerMemory(const Memory& memory, fabric::Access access,
                                                         uint64_t key) override {
    if (memory.kind != MemoryKind::Host && !traits().takesGpuMemory) {
      return failure(Status::InvalidArgument, "cannot register GPU memory: this device takes only host memory");
    }
    std::unique_ptr<GuardedRegion> region = WEFT_TRY(makeRegion(memory, access, key));
    if (traits().closesLate) region->guardAgainst(closing_, {memory.data, memory.bytes});
    return region;
  }

  size_t poll(std::span<fabric::Completion> completions) override {
    return onlyCq_ != nullptr ? onlyCq_->poll(completions) : pollInTurn(completions);
  }

  [[gnu::noinline]] size_t pollInTurn(std::span<fabric::Completion> completions) {
    const bool queuePerEndpoint = provider_.quirks.queuePerEndpoint();
    if (queuePerEndpoint) closing_.closeThoseReady();
    size_t filled = 0;
    for (size_t left = cqs_.size(); left > 0 && filled < completions.size(); --left) {
      CompletionQueue& cq = *cqs_[nextCq_];
      const std::span<fabric::Completion> room = completions.subspan(filled);
      const size_t count = queuePerEndpoint ? cq.pollEndpoints(room) : isDue(nextCq_) ? cq.poll(room) : 0;
      if (count > 0) standbyQueues_[nextCq_].noteCompletions();
      // `nic` matters only with GPU memory, and providers that take it have one queue per NIC.
      for (fabric::Completion& completion : completions.subspan(filled, count))
        completion.nic = static_cast<uint8_t>(nextCq_);
      filled += count;
      if (++nextCq_ == cqs_.size()) nextCq_ = 0;
    }
    return filled;
  }

  void catchUp() override {
    for (const auto& cq : cqs_) cq->catchUp();
  }

  [[nodiscard]] int wakeDescriptor() const override {
    return cqs_.size() == 1 ? cqs_.front()->wakeDescriptor() : anyCqWakes_;
  }
  bool prepareToSleep() override {
    for (size_t cq = 0; cq < cqs_.size(); ++cq) {
      if (isDue(cq) && !cqs_[cq]->prepareToSleep()) return false;
    }
    return true;
  }

 private:
  Result<std::unique_ptr<GuardedRegion>> makeRegion(const Memory& memory, fabric::Access access, uint64_t key) {
    const bool onGpu = memory.kind != MemoryKind::Host;
    const bool readsTagged = provider_.quirks.msgEndpoints && traits().hasTags;
    const uint64_t remote = (access == fabric::Access::RemoteWrite && traits().hasWrites ? FI_REMOTE_WRITE : 0) |
                            (access == fabric::Access::RemoteRead || onGpu || readsTagged ? FI_REMOTE_READ : 0);
    if (remote != 0 && provider_.bindsRegions()) {
      return boundRegions_.add({memory, provider_.gpuVendor, remote}, key, members_,
                               [&](size_t nic, const Error& error) { warnOfStandby(nic, error); });
    }
    const uint64_t local = FI_SEND | FI_RECV | (traits().hasWrites ? FI_WRITE : 0) |
                           (traits().takesGpuMemory || readsTagged ? FI_READ : 0);
    Region::Registrations registrations;
    fabric::NicSet failed = 0;
    for (size_t i = 0; i < cqs_.size() && (remote != 0 || traits().needsLocalRegion); ++i) {
      const Result<void> made =
          registerMr(registrations[i], cqs_[i]->domain(), {memory, provider_.gpuVendor, local | remote}, key);
      if (made) continue;
      if (i < memberCqs_) {
        return fail(Status::SystemError, "cannot register {} bytes: {}", memory.bytes, made.error().message);
      }
      failed |= fabric::nicBit(i);
      warnOfStandby(static_cast<size_t>(std::ranges::find(cqOfNic_, i) - cqOfNic_.begin()), made.error());
    }
    return std::make_unique<Region>(std::move(registrations), cqOfNic_, failed);
  }

  Result<std::unique_ptr<fabric::Endpoint>> openBareEndpoint(fabric::EndpointUse use, size_t nic,
                                                             std::span<const fabric::Address> retired) {
    CompletionQueue& cq = *cqs_[cqOfNic_[nic]];
    if (provider_.quirks.msgEndpoints) return openMsgEndpoint(cq, provider_, nic, retired);
    if (provider_.quirks.slowClose) return openCxiEndpoint(cq, provider_, boundRegions_, nic, retired, closing_);
    if (!provider_.quirks.efaProtocol) return WEFT_TRY(openRdmEndpoint(cq, provider_, boundRegions_, nic, retired));
    auto pair = WEFT_TRY(EfaQueuePair::open(cq, provider_, boundRegions_, nic, use));
    return makeEfaEndpoint(std::move(pair), traits(), closing_);
  }

  bool isDue(size_t cq) {
    if (cq < memberCqs_ || !provider_.quirks.kernelSockets) return true;
    StandbyQueue& queue = standbyQueues_[cq];
    return queue.hasHadEndpoints() && (maySleep_ || cqs_[cq]->hasDrained() || queue.isDue());
  }

  void warnOfStandby(size_t nic, const Error& error) {
    if (std::exchange(warnedOfStandby_, true)) return;
    base::warn("standby {} cannot register memory ({}), so it may be unable to stand in for {}", nics_[nic].name,
               error.message, nics_.front().name);
  }

  // The first NIC that shares its queue with `nic`. On tcp an endpoint binds its own source address, so one queue
  // serves all NICs of an address family, and an empty poll costs one system call however many rails there are.
  [[nodiscard]] size_t firstToShareWith(size_t nic) const {
    if (!provider_.quirks.cheapEndpoints) return nic;
    size_t first = 0;
    while (nics_[first].ip.family != nics_[nic].ip.family) ++first;
    return first;
  }

  Result<void> joinWakeDescriptors() {
    anyCqWakes_ = epoll_create1(EPOLL_CLOEXEC);
    if (anyCqWakes_ < 0) return failure(callFailed("epoll_create1", errno));
    for (const auto& cq : cqs_) {
      epoll_event event{EPOLLIN, {}};
      if (epoll_ctl(anyCqWakes_, EPOLL_CTL_ADD, cq->wakeDescriptor(), &event) != 0) {
        return failure(callFailed("epoll_ctl", errno));
      }
    }
    return {};
  }

  // Adds the NIC and the likely cause to an error.
  template <class T>
  Result<T> onNic(std::string_view what, size_t nic, Result<T> result) const {
    if (result) return result;
    const std::string address = provider_.nics[nic].hasIp() ? " (" + nics_[nic].ip.text() + ")" : "";
    return fail(result.error().status, "{} {}{} with provider {}: {}", what, nics_[nic].name, address,
                traits().provider, withAdvice(provider_.stack(), result.error()).message);
  }

  ProviderInfo provider_;
  std::vector<fabric::Nic> nics_;
  std::vector<std::unique_ptr<CompletionQueue>> cqs_;
  CompletionQueue* onlyCq_ = nullptr;  // if one queue has all completions
  Region::CqOfNic cqOfNic_{};
  size_t members_ = 0;                                        // the first NICs
  size_t memberCqs_ = 0;                                      // the first queues; only standbys use the others
  std::array<StandbyQueue, fabric::kMaxNics> standbyQueues_;  // by queue
  bool warnedOfStandby_ = false;
  bool maySleep_ = false;
  bool sparesPorts_ = provider_.quirks.kernelSockets && base::portsAreScarce();
  bool hasHardlyAnyPorts_ = sparesPorts_ && base::ephemeralPorts() <= 64;  // each lane takes two
  BoundRegions boundRegions_;
  ClosingEndpoints closing_;
  DescriptorSupply descriptors_;
  std::optional<CarrierWatch> carrier_;  // not in a worker's domain
  size_t nextCq_ = 0;                    // polls resume where a full one stopped, so that a busy NIC starves no other
  int anyCqWakes_ = -1;
};

}  // namespace

Result<std::unique_ptr<fabric::Domain>> openDomain(ProviderInfo provider, WaitObject waitObject) {
  const bool forWorker = waitObject == WaitObject::Fd;
  // Only providers with cheap endpoints get workers. And rxm's fi_trywait would use memory that closed endpoints freed.
  if (!provider.traits.cheapEndpoints) waitObject = WaitObject::None;
  auto domain = std::make_unique<Domain>(std::move(provider));
  WEFT_TRY(domain->openQueues(waitObject));
  if (!forWorker) domain->watchCarrier();
  return domain;
}

}  // namespace weft::ofi
