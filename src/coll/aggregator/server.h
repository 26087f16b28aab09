// An aggregator: checks tokens, shares out the memory, and assigns each group to a ReducerThread. Its owner supplies
// the threads: one that calls `admit`, and one for each ReducerThread.
#pragma once

#include <deque>

#include "coll/aggregator/reducer_thread.h"

namespace weft::coll {

class Server {
 public:
  struct Config {
    AggregatorId id = kNoAggregator;
    std::string token;
    uint64_t memoryBytes = 0;
  };

  Server(Config config, fabric::Bootstrap& listener, fabric::Clock& clock)
      : config_(std::move(config)), listener_(listener), clock_(clock) {}

  // Only before the first `admit`.
  ReducerThread& addThread(Transport& transport) { return threads_.emplace_back(transport, clock_); }
  // Answers at most one AdmissionRequest. Returns whether the listener had an event.
  bool admit();
  // Ends all groups, and tells their ranks. Only after the last `admit`.
  void stop();
  void measure(stats::CollNet& into);

 private:
  AdmissionReply answer(std::span<const std::byte> message, bool& keepSocket);
  Result<ReducerThread::Reservation> reserve(const AdmissionRequest& request);
  AdmissionReply refuse(std::string reason, AdmissionReply::Kind kind = AdmissionReply::Kind::Refused);

  const Config config_;
  fabric::Bootstrap& listener_;
  fabric::Clock& clock_;
  std::deque<ReducerThread> threads_;
  Time nextWarningAt_ = Time::min();
};

}  // namespace weft::coll
