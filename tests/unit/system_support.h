// What the tests of src/ofi and src/host share: waiting, the log, descriptors, and plain clients on loopback.
#pragma once

#include <dirent.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <catch2/catch.hpp>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/log.h"
#include "base/socket_address.h"
#include "host/descriptor.h"
#include "weft/status.h"

namespace weft::test {

template <class T>
T take(Result<T> result) {
  if (!result) FAIL(result.error().message);
  return std::move(*result);
}

// Whether `condition` came true before the time was up.
template <class Condition>
bool eventually(Condition condition, std::chrono::milliseconds limit = std::chrono::seconds(30)) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    sched_yield();
  }
  return true;
}

class CapturedWarnings {
 public:
  CapturedWarnings() {
    lines.clear();
    base::setLogSink([](base::LogLevel level, const char* line) {
      const std::lock_guard lock(mutex);
      if (level == base::LogLevel::Warn) lines.emplace_back(line);
    });
  }
  ~CapturedWarnings() { base::setLogSink(nullptr); }

  [[nodiscard]] size_t containing(std::string_view part) const {
    const std::lock_guard lock(mutex);
    size_t count = 0;
    for (const std::string& line : lines) count += line.find(part) != std::string::npos ? 1U : 0U;
    return count;
  }

 private:
  static inline std::mutex mutex;
  static inline std::vector<std::string> lines;
};

inline void runShell(const std::string& command) {
  INFO(command);
  REQUIRE(std::system(command.c_str()) == 0);  // NOLINT(bugprone-command-processor,cert-env33-c)
}

inline size_t entriesIn(const char* folder) {
  size_t count = 0;
  DIR* listing = opendir(folder);
  while (readdir(listing) != nullptr) ++count;
  closedir(listing);
  return count;
}
inline size_t openDescriptors() { return entriesIn("/proc/self/fd"); }

// While it lives, no descriptor can be opened. Keep assertions outside: UBSan needs descriptors to check new types.
class DescriptorsExhausted {
 public:
  DescriptorsExhausted() {
    getrlimit(RLIMIT_NOFILE, &before_);
    const int lowestFree = socket(AF_UNIX, SOCK_STREAM, 0);
    close(lowestFree);
    const rlimit tight{static_cast<rlim_t>(lowestFree), before_.rlim_max};
    setrlimit(RLIMIT_NOFILE, &tight);
  }
  ~DescriptorsExhausted() { setrlimit(RLIMIT_NOFILE, &before_); }

 private:
  rlimit before_{};
};

inline base::IpAddress ip(const char* text) { return base::IpAddress::parse(text).value(); }

// A connection to one of the test's own listeners.
class Client {
 public:
  explicit Client(const base::SocketAddress& target, std::string_view opening = {})
      : socket_(host::Descriptor::open([&] { return socket(target.family(), SOCK_STREAM, 0); })) {
    REQUIRE(connect(socket_.get(), target.raw(), target.size()) == 0);
    say(opening);
  }

  void say(std::string_view bytes) const { send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL); }
  [[nodiscard]] bool wasClosed() const {
    char byte = 0;
    const ssize_t count = recv(socket_.get(), &byte, 1, MSG_DONTWAIT);
    return count == 0 || (count < 0 && errno != EAGAIN);
  }

 private:
  host::Descriptor socket_;
};

}  // namespace weft::test
