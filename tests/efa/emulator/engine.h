// The thread that serves the send queues of this process, whether or not anyone polls.
#pragma once

#include <semaphore.h>

#include <list>
#include <mutex>

#include "efa/emulator/send_queue.h"

namespace weft::efa {

class Engine {
 public:
  // Starts at the first call, and runs until the process ends.
  static Engine& instance();

  // Call these two without the FabricLock.
  void add(SendQueue& queue);
  void remove(SendQueue& queue);
  void wake() { sem_post(&wakeUps_); }

 private:
  Engine();
  [[noreturn]] void run();
  // Returns when to call it again.
  Seconds serveQueues(Seconds now);
  bool serveEachOnce(Seconds now);
  void sleepUntil(Seconds time);

  std::mutex mutex_;  // for the queues; taken before the FabricLock
  std::list<SendQueue*> queues_;
  sem_t wakeUps_{};
  Seconds lastMove_ = 0;
};

}  // namespace weft::efa
