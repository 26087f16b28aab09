#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "sim/cluster.h"
#include "sim/one_sided/plan.h"

namespace weft::sim::one_sided {

// One call of put or get, and how far it has come.
struct Call {
  // Where its bytes lie on one of the two ranks. The block is null if it has none.
  struct End {
    size_t window = 0;
    Block* block = nullptr;
  };

  const TransferPlan& transfer;
  size_t name = 0;  // its number in the trace
  End source{};
  End target{};
  size_t offset = 0;  // in both blocks
  size_t bytes = 0;
  std::optional<size_t> word{};
  size_t round = 0;
  uint64_t bit = 0;

  bool isMade = false;
  bool isRefused = false;
  bool isDone = false;
  bool hasArrived = false;  // as its target knows: from a signal, or as the caller of a get
  bool hasShown = false;    // its signal
};

// All ranks' windows, and the checks on what shows in them. A window is a stretch of its host's Arena, with a block for
// each source, target and signal word. So the Arena checks each access of a NIC or a copy engine as it happens.
class Windows {
 public:
  Windows(Cluster& cluster, const Plan& plan);

  [[nodiscard]] const std::vector<Call*>& callsOf(uint32_t rank) const { return callsOf_[rank]; }
  [[nodiscard]] Memory memoryOf(uint32_t rank, size_t window) const;
  [[nodiscard]] uint64_t offsetOf(uint32_t rank, const Call::End& end) const;
  [[nodiscard]] uint64_t offsetOfWord(size_t word) const;

  // Whether the kernel has reset its word for it.
  [[nodiscard]] bool mayBeMade(const Call& call) const { return !call.word || words_[*call.word].round == call.round; }
  // Overwrites a put's source, or checks a get's target.
  void onDone(Call& call);
  void checkArrived(Call& call);
  // Looks at a rank's signal words, as a spinning kernel would. Each that has changed must have the right cause.
  void watch(uint32_t rank);

  // Whether a correct program could now deregister it.
  [[nodiscard]] bool isFinished(uint32_t rank, size_t window);
  // From now on, its signals may be dropped.
  void onDeregistering(uint32_t rank, size_t window) { parts_[rank][window].isClosing = true; }
  // Checks its bytes. From now on nothing may touch it.
  void release(uint32_t rank, size_t window);

  [[nodiscard]] size_t signalsShown() const { return signalsShown_; }
  [[nodiscard]] size_t resets() const { return resets_; }

 private:
  // One rank's part of a window.
  struct Part {
    std::vector<Block*> blocks;
    std::span<std::byte> bytes;
    std::vector<const bool*> awaited;  // flags of the calls that use it
    bool isClosing = false;
    bool isReleased = false;
  };

  struct Word {
    std::byte* data = nullptr;
    uint64_t start = 0;  // its value before any signal
    uint64_t shown = 0;
    size_t round = 0;
    std::vector<Call*> signals;
  };

  // The puts and signals of one rank to another in one group.
  struct Stream {
    std::vector<Call*> calls;
    size_t checked = 0;
  };

  void layOut(uint32_t rank, size_t window, std::vector<Call::End>& sources, std::vector<Call::End>& targets);
  void addCalls(const TransferPlan& transfer, const Call::End& source, const Call::End& target);
  void addSignal(Call& call, size_t word);
  Stream& streamOf(const TransferPlan& transfer);
  [[nodiscard]] Part& partOfWord(size_t word) { return parts_[plan_.words[word].rank][plan_.words[word].window]; }
  void read(size_t index, std::vector<Call*>& shown);
  void checkAllBefore(const Call& signal);
  void checkBytes(const Call& call, uint32_t rank, size_t window);

  Cluster& cluster_;
  World& world_ = cluster_.world;
  const Plan& plan_;
  std::vector<std::vector<Part>> parts_;  // by rank, then window
  std::vector<Word> words_;
  std::deque<Call> calls_;
  std::vector<std::vector<Call*>> callsOf_;
  std::vector<std::vector<size_t>> wordsOf_;
  std::vector<Stream> streams_;
  size_t signalsShown_ = 0;
  size_t resets_ = 0;
};

}  // namespace weft::sim::one_sided
