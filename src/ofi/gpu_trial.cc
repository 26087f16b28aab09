#include "ofi/gpu_trial.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <random>
#include <thread>

#include "base/text.h"
#include "base/try.h"
#include "ofi/domain.h"
#include "ofi/gpu_memory.h"

namespace weft::ofi {
namespace {

// A NIC's connection to itself, made as link::Loopback makes it, and used as gpudirect::Copier and Flusher use it.
class TrialLoop final : private fabric::Operation {
 public:
  using Outcome = GpuTrial::Outcome;

  explicit TrialLoop(std::chrono::milliseconds timeout) : timeout_(timeout) {}

  Result<void> open(const ProviderInfo& provider, size_t nic) {
    ProviderInfo alone = provider;
    alone.nics = {provider.nics[nic]};
    alone.nics.front().nic.role = fabric::NicRole::Member;
    domain_ = WEFT_TRY(openDomain(std::move(alone), WaitObject::None));
    target_ = WEFT_TRY(domain_->openEndpointFor(fabric::EndpointUse::Receiving, 0, {}));
    WEFT_TRY(target_->enableWrites());
    origin_ = WEFT_TRY(domain_->openEndpointFor(fabric::EndpointUse::Sending, 0, {}));
    targetAddr_ = WEFT_TRY(origin_->insertAddress(target_->address()));
    WEFT_TRY(target_->insertAddress(origin_->address()));
    const fabric::Access access = traits().hasWrites ? fabric::Access::Local : fabric::Access::RemoteRead;
    hostRegion_ = WEFT_TRY(domain_->registerMemory({host_->bytes.data(), host_->bytes.size()}, access, ++lastKey_));
    return {};
  }

  // After Silent or Faulty a post may still be pending, and only destroying this object stops it.
  GpuTrial run(const Memory& sample) {
    auto region = domain_->registerMemory(sample, fabric::Access::RemoteWrite, ++lastKey_);
    if (!region) return {Outcome::Refused, region.error().message};
    gpuRegion_ = std::move(*region);

    // The pattern is new each time, since the sample still holds that of the last trial.
    std::mt19937 random(std::random_device{}());
    std::ranges::generate(host_->bytes, [&] { return static_cast<std::byte>(random()); });
    const std::array<size_t, kPieces> offsets{0, sample.bytes - kPieceBytes};
    for (size_t piece = 0; piece < kPieces; ++piece) {
      const auto put = [&] { return postPut(hostPiece(piece), sample, offsets[piece]); };
      if (std::optional<GpuTrial> failed = transfer("writing to", put)) return *failed;
    }
    // Host memory only shows that the NIC works, and its registration allows no reads.
    for (size_t piece = 0; piece < kPieces && sample.kind == MemoryKind::Gpu; ++piece) {
      const fabric::Buffer back = hostPiece(kPieces + piece);
      const fabric::ReadSource source{addressIn(sample, offsets[piece]), gpuRegion_->key(0)};
      const auto get = [&] { return origin_->read(targetAddr_, back, source, *this); };
      if (std::optional<GpuTrial> failed = transfer("reading from", get)) return *failed;
      if (!std::equal(back.data, back.data + back.bytes, hostPiece(piece).data)) {
        return {Outcome::Faulty, base::format("it reported success, but what it wrote at offset {} of {} bytes of GPU "
                                              "memory is not what it read back",
                                              offsets[piece], sample.bytes)};
      }
    }
    gpuRegion_.reset();
    return {};
  }

 private:
  static constexpr size_t kPieces = 2;  // at the start of the sample, and at its end
  static constexpr size_t kPieceBytes = 4096;

  // The pieces to write, and room to read them back. Whole pages, since a forked child may lose registered ones.
  struct alignas(4096) HostPieces {
    std::array<std::byte, 2 * kPieces * kPieceBytes> bytes;
  };

  [[nodiscard]] const fabric::Traits& traits() const { return domain_->traits(); }

  [[nodiscard]] fabric::Buffer hostPiece(size_t index) const {
    return {&host_->bytes[index * kPieceBytes], kPieceBytes, hostRegion_.get()};
  }

  [[nodiscard]] uint64_t addressIn(const Memory& sample, size_t offset) const {
    return fabric::remoteAddress(traits(), sample.data + offset, offset);
  }

  // A NIC without writes fills GPU memory by reading.
  fabric::PostResult postPut(const fabric::Buffer& piece, const Memory& sample, size_t offset) {
    if (traits().hasWrites) {
      return origin_->write(targetAddr_, piece, {addressIn(sample, offset), gpuRegion_->key(0)}, *this);
    }
    const auto inHost = static_cast<uint64_t>(piece.data - host_->bytes.data());
    return origin_->read(targetAddr_, {sample.data + offset, piece.bytes, gpuRegion_.get()},
                         {fabric::remoteAddress(traits(), piece.data, inHost), hostRegion_->key(0)}, *this);
  }

  // Posts, and polls until that has completed. Returns nothing if it has succeeded.
  template <class Post>
  std::optional<GpuTrial> transfer(const char* activity, Post post) {
    using Clock = std::chrono::steady_clock;
    // Time during which the process was stopped, or had no CPU, is not the NIC's fault.
    constexpr Clock::duration kLongestStep = std::chrono::milliseconds(20);
    error_.reset();
    fabric::PostResult posted = fabric::PostResult::Busy;
    Clock::time_point last = Clock::now();
    for (Clock::duration waited{}; waited < timeout_;) {
      if (posted == fabric::PostResult::Busy) posted = post();
      poll();
      if (error_ == 0) return std::nullopt;
      if (error_ || posted == fabric::PostResult::Failed) {
        return GpuTrial{Outcome::Faulty, base::format("{} GPU memory failed: {}", activity,
                                                      error_ ? base::explainErrno(*error_) : "the post was refused")};
      }
      std::this_thread::sleep_for(std::chrono::microseconds(20));
      const Clock::time_point before = std::exchange(last, Clock::now());
      waited += std::min(last - before, kLongestStep);
    }
    return GpuTrial{Outcome::Silent, base::format("{} GPU memory did not end within {} ms. Likely cause: its link is "
                                                  "down, or PCI access control (ACS) or an IOMMU keeps it from the GPU",
                                                  activity, timeout_.count())};
  }

  void poll() {
    std::array<fabric::Completion, 8> completions;
    for (const fabric::Completion& completion : std::span(completions).first(domain_->poll(completions))) {
      if (completion.operation != nullptr) completion.operation->complete(completion);
    }
  }

  void complete(const fabric::Completion& completion) override { error_ = completion.error; }

  std::chrono::milliseconds timeout_;
  std::optional<int> error_;  // of the latest post, once it has completed
  uint64_t lastKey_ = 0;
  fabric::PeerAddr targetAddr_ = 0;
  // The endpoints close first, so that nothing touches memory whose registration has ended.
  std::unique_ptr<HostPieces> host_ = std::make_unique<HostPieces>();
  std::unique_ptr<fabric::Domain> domain_;
  std::unique_ptr<fabric::Region> hostRegion_;
  std::unique_ptr<fabric::Region> gpuRegion_;
  std::unique_ptr<fabric::Endpoint> target_;
  std::unique_ptr<fabric::Endpoint> origin_;
};

}  // namespace

// Endpoints are slow to open on EFA, so the samples share them for as long as they are sound.
std::vector<GpuTrial> tryGpuMemory(const ProviderInfo& provider, size_t nic, std::span<const Memory> samples,
                                   std::chrono::milliseconds timeout) {
  std::optional<TrialLoop> loop;
  const auto tryOne = [&](const Memory& sample) -> GpuTrial {
    const std::string_view obstacle = sample.dmaBuf ? findDmaBufObstacle(provider) : "";
    if (!obstacle.empty()) return {GpuTrial::Outcome::Refused, std::string(obstacle)};
    const Result<void> opened = loop ? Result<void>() : loop.emplace(timeout).open(provider, nic);
    GpuTrial trial = opened ? loop->run(sample) : GpuTrial{GpuTrial::Outcome::Faulty, opened.error().message};
    if (trial.isAlarming()) loop.reset();
    return trial;
  };
  std::vector<GpuTrial> trials;
  trials.reserve(samples.size());
  for (const Memory& sample : samples) trials.push_back(tryOne(sample));
  return trials;
}

}  // namespace weft::ofi
