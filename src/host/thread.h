#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "weft/status.h"

namespace weft::host {

// A thread for use inside a library: it has a name, and blocks all signals so that it takes none of the application's.
class Thread {
 public:
  Thread() = default;
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread() { join(); }

  // The kernel keeps 15 characters of the name.
  Result<void> start(const std::string& name, std::function<void()> body);
  // Returns at once if it is not running, as in a forked child.
  void join();
  // Leaves it running.
  void detach();
  [[nodiscard]] bool running() const { return thread_ != nullptr; }

 private:
  std::unique_ptr<std::thread> thread_;
  unsigned forkDepth_ = 0;  // of the process that started it
};

// An exception that left a thread would end the process. This logs the first one, and lets the thread carry on.
class ExceptionBarrier {
 public:
  template <class Work>
  void run(Work work) {
    try {
      work();
    } catch (const std::exception& error) {
      report(error.what());
    } catch (...) {
      report("an unknown exception");
    }
  }

 private:
  void report(const char* cause) noexcept;

  bool reported_ = false;
};

}  // namespace weft::host
