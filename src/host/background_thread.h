#pragma once

#include <condition_variable>
#include <mutex>
#include <vector>

#include "base/fair_lock.h"
#include "host/thread.h"
#include "weft/status.h"
#include "weft/transport.h"

namespace weft::host {

// Drives progress on transports and CollNet groups while NCCL makes no calls, and backs off while it does. add() and
// stop() are for one thread at a time.
class BackgroundThread {
 public:
  BackgroundThread() = default;
  BackgroundThread(const BackgroundThread&) = delete;
  BackgroundThread& operator=(const BackgroundThread&) = delete;
  ~BackgroundThread() { stop(); }

  // The first call starts the thread. Each client must live until stop() has returned.
  Result<void> add(Progressable& client);
  // Ends the thread and forgets its clients.
  void stop();

 private:
  void run();
  Activity progressAll();

  base::FairLock clientsMutex_;  // held while the thread runs the clients, which take their own locks
  std::vector<Progressable*> clients_;
  ExceptionBarrier barrier_;

  std::mutex stopMutex_;
  std::condition_variable stopSignal_;
  bool stopping_ = false;

  Thread thread_;
};

}  // namespace weft::host
