#include "sim/one_sided/copy_engine.h"

#include <cstring>

namespace weft::sim::one_sided {

Result<fabric::CopyEngine*> CopyEngine::copyEngineFor(const std::byte* onGpu, size_t pinnedBytes) {
  const Running running(Running::Code::Simulator);
  world_.check(Gpus::holderOf(onGpu) == 0, "a copy engine was sought for memory that is not on the GPU");
  if (!pinned_) {
    pinned_ = std::make_unique_for_overwrite<std::byte[]>(pinnedBytes);
    pinnedBytes_ = pinnedBytes;
  }
  return this;
}

bool CopyEngine::checkEnds(const std::byte* onGpu, std::span<const std::byte> pinned) {
  const bool isPinned = pinned.data() >= pinned_.get() && pinned.data() + pinned.size() <= pinned_.get() + pinnedBytes_;
  return world_.check(isPinned && !pinned.empty() && Gpus::holderOf(onGpu) == 0,
                      "a copy does not join the GPU and pinned memory");
}

void CopyEngine::Queue::copyIn(std::byte* onGpu, std::span<const std::byte> pinned) {
  push([&engine = engine_, onGpu, pinned] {
    engine.world_.record("h{} copies {} bytes in", engine.host_.index(), pinned.size());
    if (engine.checkEnds(onGpu, pinned)) engine.host_.arena().land(engine.host_.gpus().resolve(onGpu), pinned);
  });
}

void CopyEngine::Queue::copyOut(std::span<std::byte> pinned, const std::byte* onGpu) {
  push([&engine = engine_, pinned, onGpu] {
    engine.world_.record("h{} copies {} bytes out", engine.host_.index(), pinned.size());
    if (!engine.checkEnds(onGpu, pinned)) return;
    const std::byte* source = engine.host_.gpus().resolve(const_cast<std::byte*>(onGpu));
    engine.host_.arena().checkSource({source, pinned.size()});
    if (engine.world_.failure().empty()) std::memcpy(pinned.data(), source, pinned.size());
  });
}

void CopyEngine::Queue::store(std::byte* onGpu, uint64_t value) {
  push([&engine = engine_, onGpu, value] {
    std::byte* word = engine.host_.gpus().resolve(onGpu);
    const Block* block = word != onGpu ? engine.host_.arena().blockAround(word, sizeof value) : nullptr;
    if (!engine.world_.check(block != nullptr && block->message.empty(), "a store went to no signal word") ||
        !engine.world_.check(block->state == Block::State::Posted, "late write: a signal, after deregistration")) {
      return;
    }
    std::memcpy(word, &value, sizeof value);
    engine.onStore_();
  });
}

void CopyEngine::Queue::mark(uint64_t number) {
  push([this, number] { latestMark_ = number; });
}

void CopyEngine::Queue::finish() {
  const Running running(Running::Code::Simulator);
  while (!operations_.empty()) runOne();
}

template <class Operation>
void CopyEngine::Queue::push(Operation operation) {
  const Running running(Running::Code::Simulator);
  operations_.emplace_back(operation);
  if (!isScheduled_) runLater();
}

// Several operations may run at once, or a slow engine would take minutes over a run.
void CopyEngine::Queue::runLater() {
  isScheduled_ = true;
  World& world = engine_.world_;
  world.after(world.random().upTo(engine_.plan_.engineDelay), [this, &world] {
    for (size_t left = world.random().spread(1, 8); left > 0 && !operations_.empty(); --left) runOne();
    isScheduled_ = false;
    if (!operations_.empty()) runLater();
  });
}

void CopyEngine::Queue::runOne() {
  if (engine_.plan_.engineFailsAt == engine_.operationsRun_++) {
    engine_.world_.record("the copy engine of h{} fails", engine_.host_.index());
    engine_.error_ = {Status::SystemError, "the simulated copy engine has failed"};
  }
  if (!engine_.error_) operations_.front()();
  operations_.pop_front();
}

}  // namespace weft::sim::one_sided
