// The ranks of a case as NCCL joins them for GIN or host RMA, and their windows.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "fake_gpu/card.h"
#include "functional/harness/buffer.h"
#include "functional/harness/rank.h"
#include "functional/one_sided/table.h"
#include "nccl/rma.h"

namespace weft::functional {

// The net plugin and then the table of the rank's ABI version, started with WEFT_ONE_SIDED=on.
class OneSidedPlugin {
 public:
  explicit OneSidedPlugin(const Rank& self);
  OneSidedPlugin(const OneSidedPlugin&) = delete;
  OneSidedPlugin& operator=(const OneSidedPlugin&) = delete;
  ~OneSidedPlugin() { CHECK_OK(table->finalize(instance)); }

  std::unique_ptr<Net> net;
  std::unique_ptr<OneSidedTable> table;
  void* instance = nullptr;
};

// That of the releases of NCCL that have this table.
int netAbiBeside(int oneSidedAbi);

// For all ranks. Listens, and returns every rank's handle.
std::vector<Handle> gatherHandles(Rank& self, OneSidedTable& table, void* instance, void*& listener);

// Where a rank's part of a window lies.
struct Site {
  fake_gpu::Controls* gpu = nullptr;  // null for host memory
  bool asDmaBuf = false;
};

class Team;

// Making one is for all ranks. It starts out poisoned, or zeroed if it has flags, which are for signals.
class Window {
 public:
  Window(Team& team, Site site, size_t bytes, uint64_t flags = 0);
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window() { free(); }

  [[nodiscard]] WindowOffset at(uint64_t offset) const { return {handle_, offset}; }
  [[nodiscard]] Signal increment(size_t word) const { return {at(8 * word), nccl::kSignalIncrement, /*ignored*/ 77}; }
  [[nodiscard]] Signal add(size_t word, uint64_t value) const { return {at(8 * word), nccl::kSignalAdd, value}; }

  // These are as a kernel sees it.
  [[nodiscard]] Bytes bytes() const { return contents_; }
  [[nodiscard]] uint64_t word(size_t index) const;
  void setWord(size_t index, uint64_t value) const;
  [[nodiscard]] bool shows(size_t offset, size_t count, uint64_t seed) const;

  // Deregisters it, and then any access ends the process.
  void free();

 private:
  Team& team_;
  fake_gpu::Controls* gpu_;
  std::optional<Buffer> host_;
  std::byte* address_ = nullptr;
  Bytes contents_;
  void* handle_ = nullptr;
};

// A comm of all ranks, with one block of contexts. For one thread at a time.
class Team {
 public:
  static constexpr int kContexts = 4;

  // For all ranks. The sites are this rank's usual ones, for data and for signals.
  Team(Rank& self, OneSidedTable& table, void* instance, Site data = {}, Site signals = {});
  Team(Rank& self, OneSidedPlugin& plugin, Site data = {}, Site signals = {})
      : Team(self, *plugin.table, plugin.instance, data, signals) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  [[nodiscard]] Rank& self() const { return self_; }
  [[nodiscard]] int rank() const { return self_.index(); }
  [[nodiscard]] int ranks() const { return self_.count(); }
  [[nodiscard]] bool hasGets() const { return self_.abi() >= kFirstAbiWithGets; }
  [[nodiscard]] OneSidedTable& table() const { return table_; }
  [[nodiscard]] void* comm() const { return comm_; }
  [[nodiscard]] void* block() const { return block_; }
  [[nodiscard]] bool hasError() const { return table_.hasError(block_); }

  // For all ranks.
  Window window(size_t bytes) { return {*this, data_, bytes}; }
  Window signals(size_t words, uint64_t flags = nccl::kSignalsAreNeverReset) {
    return {*this, signals_, 8 * words, flags | nccl::kWindowIsStrictlyOrdered};
  }

  // These must succeed, and keep the request.
  void put(const Move& move);
  void get(const Move& move);
  // One round of NCCL's thread: progress, and a test of the oldest requests. Returns whether none is left.
  bool poll();
  void finish(Place place = Place());
  template <class Condition>
  void await(const char* awaited, Condition condition, Place place = Place()) {
    const auto pollAndLook = [&] {
      poll();
      CHECK(!hasError());
      return condition();
    };
    waitFor(awaited, pollAndLook, place);
  }
  // For all ranks. Returns once all that any of them has put or signalled to this one shows.
  void synchronize(Place place = Place());
  // Only tests. Returns how the request ended.
  Result wait(void* request, Place place = Place());
  // As on an abort, the requests that are open are never tested again.
  void destroyContext();

 private:
  Rank& self_;
  OneSidedTable& table_;
  Site data_;
  Site signals_;
  void* comm_ = nullptr;
  void* block_ = nullptr;
  std::deque<void*> requests_;
  std::optional<Window> arrivals_;  // a word for each rank
  uint64_t synchronizations_ = 0;
};

}  // namespace weft::functional
