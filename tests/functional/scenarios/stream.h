// Checked traffic that runs on a thread of its own while a scenario does things to it.
#pragma once

#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "functional/harness/transfer.h"

namespace weft::functional {

// One end of a connection that carries batch after batch. Any error fails the case. No receive buffer is used twice:
// each stays registered, and is watched until the end.
class Stream {
 public:
  explicit Stream(Comm& comm, Messages batch = mixedMessages());
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  // The sending end stops; the receiving end waits for that.
  ~Stream();

  // Waits until a whole batch has begun and ended. Returns the longest time without progress since the last call.
  Seconds awaitFlow();

 private:
  void run();
  bool announceBatch(const Memory& flag);
  void recordProgress();

  Comm& comm_;
  Messages batch_;
  std::vector<std::unique_ptr<Transfer>> watched_;
  Seconds lastProgress_ = now();
  std::atomic<Seconds> longestPause_ = 0;
  std::atomic<int> batches_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace weft::functional
