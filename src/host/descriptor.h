#pragma once

#include <atomic>
#include <functional>
#include <utility>

namespace weft::host {

// Owns a file descriptor that a forked child does not inherit: a child that kept our sockets open would make this
// process look alive after its death.
class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)), forkDepth_(other.forkDepth_) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor() { close(); }

  // Takes what `create` returns, with no fork in between. If that is -1, the result is empty and errno is kept.
  static Descriptor open(const std::function<int()>& create);

  // -1 if it is empty, as it is in a forked child.
  [[nodiscard]] int get() const;
  explicit operator bool() const { return get() >= 0; }
  void close();
  // Forgets the descriptor without closing it, for when other code has closed it already.
  void disown();

 private:
  int number_ = -1;
  unsigned forkDepth_ = 0;  // of the process that opened it
};

// How many forks separate this process from the ancestor that first called this. Costs no system call.
unsigned forkDepth();

// The value of forkDepth(), for hot paths. Valid once forkDepth() has been called or a Descriptor has been opened.
inline std::atomic<unsigned> knownForkDepth{0};

}  // namespace weft::host
