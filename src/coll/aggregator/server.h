// An aggregator: checks tokens, shares out the memory, and assigns each group to a ReducerThread. Its owner supplies
// the threads: one for each ReducerThread, and one at a time for all calls here.
#pragma once

#include <deque>
#include <set>

#include "coll/aggregator/challenges.h"
#include "coll/aggregator/reducer_thread.h"

namespace weft::coll {

// Ranks move away within milliseconds, unless one of them is stopped or cut off.
inline constexpr Time kDrainTimeout = std::chrono::seconds(5);

// The memory for a new group, or nothing if too little is free.
std::optional<uint64_t> memoryForGroup(const AdmissionRequest& request, uint64_t freeBytes, uint64_t totalBytes);

class Server {
 public:
  struct Config {
    AggregatorId id = kNoAggregator;
    Tokens tokens;
    uint64_t memoryBytes = 0;
    std::string wireConfig{};  // see AdmissionReply
  };

  Server(Config config, fabric::Bootstrap& listener, fabric::Clock& clock, fabric::Entropy& entropy)
      : config_(std::move(config)), listener_(listener), clock_(clock), challenges_(entropy) {}

  // Only before the first `admit`.
  ReducerThread& addThread(Transport& transport) { return threads_.emplace_back(transport, clock_); }
  // Answers at most one AdmissionRequest. Returns whether the listener had an event.
  bool admit();
  // Groups that are running go on, whatever token they came with.
  void setTokens(Tokens tokens) { config_.tokens = std::move(tokens); }
  // Takes no more groups, and has those that it serves move away. Go on calling `admit`, which tells their ranks.
  void drain();
  // After `drain`: whether all groups have gone, or kDrainTimeout has passed.
  [[nodiscard]] bool drained();
  // Ends all groups, and tells their ranks. Only after the last `admit`.
  void stop();
  [[nodiscard]] ReducerThread::Load load();
  void measure(stats::CollNet& into);

 private:
  Proven<AdmissionReply> answer(const fabric::BootstrapEvent& hello);
  AdmissionReply serve(fabric::SocketId socket, const AdmissionRequest& request);
  Result<ReducerThread::Reservation> reserve(const AdmissionRequest& request);
  AdmissionReply refuse(fabric::SocketId socket, std::string reason, AdmissionReply::Kind kind);

  Config config_;
  fabric::Bootstrap& listener_;
  fabric::Clock& clock_;
  Challenges challenges_;
  std::deque<ReducerThread> threads_;
  std::set<fabric::SocketId> watchers_;
  std::optional<Time> drainDeadline_;
  Time nextWarningAt_ = Time::min();
};

}  // namespace weft::coll
