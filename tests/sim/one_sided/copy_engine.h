#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "fabric/copy_engine.h"
#include "sim/host.h"
#include "sim/one_sided/plan.h"

namespace weft::sim::one_sided {

// The copy engine of a host's first GPU. An operation reads and writes at the moment when it runs, which the Arena
// checks.
class CopyEngine final : public fabric::CopyEngines, public fabric::CopyEngine {
 public:
  // `onStore` is called right after a word has changed.
  CopyEngine(World& world, Host& host, const RankPlan& plan, Action onStore)
      : world_(world), host_(host), plan_(plan), onStore_(std::move(onStore)) {}

  Result<fabric::CopyEngine*> copyEngineFor(const std::byte* onGpu, size_t pinnedBytes) override;
  [[nodiscard]] std::span<std::byte> pinnedMemory() const override { return {pinned_.get(), pinnedBytes_}; }
  [[nodiscard]] fabric::CopyQueue& inward() override { return inward_; }
  [[nodiscard]] fabric::CopyQueue& outward() override { return outward_; }
  [[nodiscard]] const std::optional<Error>& error() const override { return error_; }
  void enter() override { ++entered_; }
  void leave() override { --entered_; }

  [[nodiscard]] bool isIdle() const { return inward_.isEmpty() && outward_.isEmpty() && entered_ == 0; }
  [[nodiscard]] size_t operationsRun() const { return operationsRun_; }

 private:
  class Queue final : public fabric::CopyQueue {
   public:
    explicit Queue(CopyEngine& engine) : engine_(engine) {}

    void copyIn(std::byte* onGpu, std::span<const std::byte> pinned) override;
    void copyOut(std::span<std::byte> pinned, const std::byte* onGpu) override;
    void store(std::byte* onGpu, uint64_t value) override;
    void mark(uint64_t number) override;
    [[nodiscard]] uint64_t latestMark() override { return latestMark_; }
    void finish() override;

    [[nodiscard]] bool isEmpty() const { return operations_.empty(); }

   private:
    template <class Operation>
    void push(Operation operation);
    void runLater();
    void runOne();

    CopyEngine& engine_;
    std::deque<Action> operations_;
    bool isScheduled_ = false;
    uint64_t latestMark_ = 0;
  };

  // Whether a copy joins the GPU's memory and the pinned memory.
  bool checkEnds(const std::byte* onGpu, std::span<const std::byte> pinned);

  World& world_;
  Host& host_;
  const RankPlan& plan_;
  Action onStore_;
  std::unique_ptr<std::byte[]> pinned_;
  size_t pinnedBytes_ = 0;
  Queue inward_{*this};
  Queue outward_{*this};
  std::optional<Error> error_;
  size_t operationsRun_ = 0;
  int entered_ = 0;
};

}  // namespace weft::sim::one_sided
