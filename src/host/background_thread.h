#pragma once

#include <condition_variable>
#include <mutex>
#include <vector>

#include "base/fair_lock.h"
#include "host/thread.h"
#include "weft/status.h"
#include "weft/transport.h"

namespace weft::host {

// Serves transports and groups while nobody calls them, and stays out of the way while somebody does.
// For one thread at a time.
class BackgroundThread {
 public:
  BackgroundThread() = default;
  BackgroundThread(const BackgroundThread&) = delete;
  BackgroundThread& operator=(const BackgroundThread&) = delete;
  ~BackgroundThread() { stop(); }

  // The first one starts the thread. Each must live until stop() has returned.
  Result<void> add(Progressable& served);
  // Ends the thread and forgets what it served.
  void stop();

 private:
  void run();
  Activity serveAll();

  base::FairLock servedMutex_;
  std::vector<Progressable*> served_;
  ExceptionBarrier barrier_;

  std::mutex stopMutex_;
  std::condition_variable stopSignal_;
  bool stopping_ = false;

  Thread thread_;
};

}  // namespace weft::host
