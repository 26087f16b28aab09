// Makes all ranks take the same steps, one after another, while rank 0 does things to the network.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "functional/harness/rank.h"

namespace weft::functional {

class Lockstep {
 public:
  using Step = std::function<Result(size_t bytes)>;

  struct Progress {
    uint64_t steps = 0;
    Seconds at = now();  // when the last of them ended
  };

  // For rank 0. The steps run on a thread, which has the ranks' mail to itself, until one fails.
  Lockstep(Rank& self, Step step, size_t bytes);
  Lockstep(const Lockstep&) = delete;
  Lockstep& operator=(const Lockstep&) = delete;
  ~Lockstep();

  // For the others. Returns the first error, once rank 0 has stopped.
  static Result follow(Rank& self, const Step& step);

  // Returns when steps of the new size have begun.
  void resize(size_t bytes);
  // From now on the sizes are random, with rests between them.
  void mixSizes(uint64_t seed, Seconds rest);

  [[nodiscard]] size_t bytes() const { return bytes_; }
  [[nodiscard]] Result result() const { return result_; }
  [[nodiscard]] Progress progress() const;
  // Waits for the step that is under way.
  Progress awaitStep(Place place = Place()) const;
  // The longest step since the last call, the one under way included.
  Seconds takeLongestStep();

 private:
  // Small steps come in series, or the mail would cost more than they do. No steps means stop.
  struct Order {
    size_t bytes = 0;
    int steps = 0;
  };

  void lead();
  Order nextOrder();
  void tellAll(const Order& order);

  Rank& self_;
  Step step_;
  std::atomic<size_t> wantedBytes_;
  std::atomic<size_t> bytes_;
  std::atomic<Seconds> rest_ = 0;
  std::atomic<uint64_t> mixState_ = 0;
  std::atomic<Result> result_ = Result::Success;
  std::atomic<bool> stopping_ = false;

  mutable std::mutex mutex_;
  Progress progress_;
  Seconds longestStep_ = 0;

  std::thread thread_;
};

}  // namespace weft::functional
