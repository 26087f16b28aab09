#include "ofi/cxi_endpoint.h"

#include <algorithm>
#include <new>
#include <utility>

#include "base/overlap.h"
#include "base/try.h"
#include "ofi/close_thread.h"
#include "ofi/forwarding_endpoint.h"

namespace weft::ofi {
namespace {

// The queue is not read until the close has returned. The posts that are left then complete with an error.
class CxiClose final : public ClosingEndpoint {
 public:
  CxiClose(std::unique_ptr<CompletionQueue> queue, std::unique_ptr<fabric::Endpoint> endpoint, SingleEndpoint& single)
      : queue_(std::move(queue)), endpoint_(std::move(endpoint)), thread_(single.releaseHandle()) {}

  [[nodiscard]] bool holds(std::span<const std::byte> bytes) const override {
    return std::ranges::any_of(queue_->contexts(), [&](const OpContext& context) {
      return context.owner != nullptr && base::overlap(context.buffer, bytes);
    });
  }
  bool isReady() override { return thread_.isDone(); }
  void finish() noexcept override { thread_.join(); }

 private:
  std::unique_ptr<CompletionQueue> queue_;
  std::unique_ptr<fabric::Endpoint> endpoint_;
  CloseThread thread_;
};

class CxiEndpoint final : public ForwardingEndpoint {
 public:
  CxiEndpoint(CompletionQueue& nicQueue, std::unique_ptr<CompletionQueue> queue, std::unique_ptr<SingleEndpoint> inner,
              const fabric::Traits& traits, ClosingEndpoints& closing)
      : ForwardingEndpoint(std::move(inner)), queue_(std::move(queue)), traits_(traits), closing_(closing) {
    nicQueue.addProgressHook(reader_);
  }

  // An endpoint that takes writes has no transfers of its own, so it closes quickly.
  ~CxiEndpoint() override {
    std::unique_ptr<fabric::Endpoint> inner = releaseInner();
    if (takesWrites_) return;
    auto& single = static_cast<SingleEndpoint&>(*inner);
    try {
      closing_.add(std::make_unique<CxiClose>(std::move(queue_), std::move(inner), single));
    } catch (const std::bad_alloc&) {
      // It closes without delay.
    }
  }

  Result<void> enableWrites() override {
    takesWrites_ = traits_.hasWrites;
    return ForwardingEndpoint::enableWrites();
  }

 private:
  struct Reader final : ProgressHook {
    explicit Reader(CompletionQueue& read) : queue(read) {}

    void progress() override {
      queue.drain();
      while (OpContext* failed = queue.takeFailed()) queue.reuse(*failed);
    }
    void catchUp() override { queue.catchUp(); }

    CompletionQueue& queue;
  };

  void beforePost(PostKind kind, const Buffer& local) override { queue_->nextContext().describe(kind, local); }

  std::unique_ptr<CompletionQueue> queue_;
  const fabric::Traits& traits_;
  ClosingEndpoints& closing_;
  Reader reader_{*queue_};
  bool takesWrites_ = false;
};

}  // namespace

Result<std::unique_ptr<fabric::Endpoint>> openCxiEndpoint(CompletionQueue& nicQueue, const ProviderInfo& provider,
                                                          BoundRegions& boundRegions, size_t nic,
                                                          std::span<const fabric::Address> retired,
                                                          ClosingEndpoints& closing) {
  auto queue = WEFT_TRY(nicQueue.openForOneEndpoint(0));
  auto inner = WEFT_TRY(openRdmEndpoint(*queue, provider, boundRegions, nic, retired));
  return std::make_unique<CxiEndpoint>(nicQueue, std::move(queue), std::move(inner), provider.traits, closing);
}

}  // namespace weft::ofi
