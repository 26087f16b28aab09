// Separates the transport's allocations from the simulator's. Only a program that links allocations.cc counts them.
#pragma once

#include <cstddef>
#include <utility>

namespace weft::sim {

struct Allocations {
  static inline bool inTransport = false;
  static inline size_t byTransport = 0;
  // The transport's allocations with these numbers fail.
  static inline size_t failFrom = 0;
  static inline size_t failUntil = 0;
};

// Says, for a scope, whose code is running.
class Running {
 public:
  enum class Code : bool { Simulator, Transport };

  explicit Running(Code code) : before_(std::exchange(Allocations::inTransport, code == Code::Transport)) {}
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() { Allocations::inTransport = before_; }

 private:
  bool before_;
};

}  // namespace weft::sim
