// A ring of ranks that compute and then exchange data, step after step, and that wait as NCCL's do.
#pragma once

#include <atomic>
#include <thread>

#include "functional/harness/comm.h"

namespace weft::functional {

// A step is like an all-gather: each rank sends a piece, and passes on what it receives. Like NCCL's proxy thread, a
// rank posts a few receives before its computing has ended, and tests them meanwhile. It sleeps between polls.
class Training {
 public:
  enum class Conduct : uint8_t {
    Sound,
    Slow,          // it computes 20% longer
    PostsNothing,  // from the next step on
    StuckGpu,      // it posts the next step's first receives, and its computing never ends
  };

  // For all ranks. It runs on a thread of its own.
  Training(Rank& self, Seconds computing);
  Training(const Training&) = delete;
  Training& operator=(const Training&) = delete;
  // Abandons what is unfinished. Call stop() in all ranks first.
  ~Training() { stop(); }

  void behave(Conduct conduct) { conduct_ = conduct; }
  void awaitSteps(int steps) const;
  void stop();

 private:
  void step();

  const size_t pieces_;
  const Seconds computing_;
  Ring ring_;
  Memory source_;
  Memory target_;
  std::atomic<Conduct> conduct_ = Conduct::Sound;
  std::atomic<int> steps_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace weft::functional
