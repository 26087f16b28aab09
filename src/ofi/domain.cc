#include "ofi/domain.h"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "base/text.h"
#include "ofi/advice.h"
#include "ofi/connected_port.h"
#include "ofi/engine.h"
#include "ofi/locked_memory.h"
#include "ofi/port.h"
#include "ofi/region.h"
#include "ofi/registration.h"

namespace weft::ofi {
namespace {

class Domain final : public fabric::Domain {
 public:
  explicit Domain(Offer offer) : offer_(std::move(offer)) {
    for (const OfferedNic& offered : offer_.nics) nics_.push_back(offered.nic);
  }
  ~Domain() override {
    if (anyEngineWakes_ >= 0) close(anyEngineWakes_);
  }

  Result<void> openEngines(Waiting waiting) {
    for (size_t nic = 0; nic < nics_.size(); ++nic) {
      if (const size_t first = firstToShareWith(nic); first != nic) {
        engineOfNic_[nic] = engineOfNic_[first];
        continue;
      }
      auto engine = Engine::open(offer_, offer_.nics[nic], waiting);
      if (!engine) return failure(onNic("cannot open", nic, engine.error()));
      engineOfNic_[nic] = static_cast<uint8_t>(engines_.size());
      engines_.push_back(std::move(*engine));
    }
    if (const Result<void> fits = checkLockedMemory(engines_.front()->domain(), offer_); !fits) {
      return failure(onNic("cannot open", 0, fits.error()));
    }
    return waiting == Waiting::OnDescriptor && engines_.size() > 1 ? joinWakeDescriptors() : Result<void>();
  }

  [[nodiscard]] const fabric::Traits& traits() const override { return offer_.traits; }
  [[nodiscard]] std::span<const fabric::Nic> nics() const override { return nics_; }

  Result<std::unique_ptr<fabric::Endpoint>> openEndpoint(size_t nic,
                                                         std::span<const fabric::Address> retired) override {
    if (nic >= nics_.size()) return failure(Status::InternalError, base::format("there is no NIC {}", nic));
    auto port = openPortOn(*engines_[engineOfNic_[nic]], nic, retired);
    if (!port) return failure(onNic("cannot open an endpoint on", nic, port.error()));
    return port;
  }

  // Descriptors are given out lowest first, so the next one tells how many are in use.
  [[nodiscard]] bool hasEndpointsToSpare() const override {
    rlimit limit{};
    const int next = ListenerGuard::nextDescriptor();
    return next >= 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0 && static_cast<rlim_t>(next) < limit.rlim_cur / 3;
  }

  [[nodiscard]] std::string shortage() const override {
    for (const auto& engine : engines_) {
      if (!engine->shortage().empty()) return engine->shortage();
    }
    return {};
  }

  Result<std::unique_ptr<fabric::Region>> registerMemory(const Memory& memory, fabric::Access access,
                                                         uint64_t key) override {
    const bool onGpu = memory.kind != MemoryKind::Host;
    if (onGpu && !traits().takesGpuMemory) {
      return failure(Status::InvalidArgument, "cannot register GPU memory: this device takes only host memory");
    }
    const bool readsTagged = offer_.quirks.connected && traits().hasTags;
    const uint64_t remote = (access == fabric::Access::RemoteWrite && traits().hasWrites ? FI_REMOTE_WRITE : 0) |
                            (access == fabric::Access::RemoteRead || onGpu || readsTagged ? FI_REMOTE_READ : 0);
    if (remote != 0 && offer_.bindsRegions()) return boundRegions_.add({memory, offer_.gpuVendor, remote}, key);
    const uint64_t local = FI_SEND | FI_RECV | (traits().hasWrites ? FI_WRITE : 0) |
                           (traits().takesGpuMemory || readsTagged ? FI_READ : 0);
    Region::Registrations registrations;
    for (size_t i = 0; i < engines_.size() && (remote != 0 || traits().needsLocalRegion); ++i) {
      const Result<void> made =
          pin(registrations[i], engines_[i]->domain(), {memory, offer_.gpuVendor, local | remote}, key);
      if (!made) {
        return failure(Status::SystemError,
                       base::format("cannot register {} bytes: {}", memory.bytes, made.error().message));
      }
    }
    return std::make_unique<Region>(std::move(registrations), engineOfNic_);
  }

  size_t poll(std::span<fabric::Completion> completions) override {
    return engines_.size() == 1 ? engines_.front()->poll(completions) : pollInTurn(completions);
  }

  [[gnu::noinline]] size_t pollInTurn(std::span<fabric::Completion> completions) {
    size_t filled = 0;
    for (size_t left = engines_.size(); left > 0 && filled < completions.size(); --left) {
      const size_t count = engines_[nextEngine_]->poll(completions.subspan(filled));
      // Where GPUs are served, each NIC has an engine of its own.
      for (fabric::Completion& completion : completions.subspan(filled, count))
        completion.nic = static_cast<uint8_t>(nextEngine_);
      filled += count;
      if (++nextEngine_ == engines_.size()) nextEngine_ = 0;
    }
    return filled;
  }

  void catchUp() override {
    for (const auto& engine : engines_) engine->catchUp();
  }

  [[nodiscard]] int wakeDescriptor() const override {
    return engines_.size() == 1 ? engines_.front()->wakeDescriptor() : anyEngineWakes_;
  }
  bool prepareToSleep() override {
    return std::all_of(engines_.begin(), engines_.end(), [](auto& engine) { return engine->prepareToSleep(); });
  }

 private:
  Result<std::unique_ptr<fabric::Endpoint>> openPortOn(Engine& engine, size_t nic,
                                                       std::span<const fabric::Address> retired) {
    if (offer_.quirks.connected) return openConnectedPort(engine, offer_, nic, retired);
    Result<EndpointFids> endpoint = EndpointFids::open(engine, offer_, offer_.nics[nic], retired);
    if (!endpoint) return failure(endpoint.error());
    return std::make_unique<Port>(engine, offer_, boundRegions_, nic, std::move(*endpoint));
  }

  // Where an endpoint picks its own source address, one engine serves all NICs of an address family,
  // and an empty poll costs one system call however many rails there are.
  [[nodiscard]] size_t firstToShareWith(size_t nic) const {
    if (!offer_.quirks.lightEndpoints) return nic;
    size_t first = 0;
    while (nics_[first].ip.family != nics_[nic].ip.family) ++first;
    return first;
  }

  Result<void> joinWakeDescriptors() {
    anyEngineWakes_ = epoll_create1(EPOLL_CLOEXEC);
    if (anyEngineWakes_ < 0) return failure(callFailed("epoll_create1", errno));
    for (const auto& engine : engines_) {
      epoll_event event{EPOLLIN, {}};
      if (epoll_ctl(anyEngineWakes_, EPOLL_CTL_ADD, engine->wakeDescriptor(), &event) != 0) {
        return failure(callFailed("epoll_ctl", errno));
      }
    }
    return {};
  }

  [[nodiscard]] Error onNic(std::string_view what, size_t nic, const Error& cause) const {
    const std::string address = offer_.nics[nic].hasIp() ? " (" + nics_[nic].ip.text() + ")" : "";
    return {cause.status, base::format("{} {}{} with provider {}: {}", what, nics_[nic].name, address,
                                       traits().provider, withAdvice(offer_.stack(), cause).message)};
  }

  Offer offer_;
  std::vector<fabric::Nic> nics_;
  std::vector<std::unique_ptr<Engine>> engines_;
  Region::EngineOfNic engineOfNic_{};
  BoundRegions boundRegions_;
  size_t nextEngine_ = 0;  // polls resume where a full one stopped, so that a busy NIC starves no other
  int anyEngineWakes_ = -1;
};

}  // namespace

Result<std::unique_ptr<fabric::Domain>> openDomain(Offer offer, Waiting waiting) {
  // Other providers get no workers, and rxm's fi_trywait would use what its closed endpoints have freed.
  if (!offer.traits.cheapEndpoints) waiting = Waiting::Never;
  auto domain = std::make_unique<Domain>(std::move(offer));
  if (auto opened = domain->openEngines(waiting); !opened) return failure(opened.error());
  return domain;
}

}  // namespace weft::ofi
