// Owners for the plugin's objects, and the usual ways to connect ranks.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <utility>

#include "functional/harness/buffer.h"
#include "functional/harness/plugin.h"
#include "functional/harness/rank.h"

namespace weft::functional {

// Remembers its outcome, since a finished request must not be tested again.
class Request {
 public:
  Request() = default;
  Request(Net& net, void* request, size_t buffers, Result posted)
      : net_(&net), request_(request), buffers_(buffers), result_(posted) {}

  // False if the plugin said "try again".
  [[nodiscard]] bool taken() const { return request_ != nullptr || result_ != Result::Success; }
  [[nodiscard]] Result result() const { return result_; }
  [[nodiscard]] size_t size(size_t buffer = 0) const { return static_cast<size_t>(sizes_.at(buffer)); }

  // Whether it has finished or failed. A failed request is tested again, and must repeat its error.
  bool poll();
  Result wait(Place place = Place());

 private:
  Net* net_ = nullptr;
  void* request_ = nullptr;
  size_t buffers_ = 0;
  Result result_ = Result::Success;
  bool done_ = false;
  std::array<int, kMaxGroup> sizes_{};
};

class Comm {
 public:
  enum class End : uint8_t { Sending, Receiving };

  Comm() = default;
  Comm(Net& net, void* comm, End end, const Handle& handle);
  Comm(Comm&& other) noexcept { *this = std::move(other); }
  Comm& operator=(Comm&& other) noexcept;
  ~Comm() { close(); }

  [[nodiscard]] bool isOpen() const { return comm_ != nullptr; }
  [[nodiscard]] bool sends() const { return end_ == End::Sending; }
  [[nodiscard]] Net& net() const { return *net_; }
  [[nodiscard]] void* raw() const { return comm_; }
  // Both ends draw the same seeds for their messages, and other connections draw others.
  uint64_t nextSeed() { return seed_++; }

  // Sends or receives, according to the end.
  Request tryPost(std::span<const Slice> group);
  Request post(const Slice& slice);
  void close();

 private:
  Net* net_ = nullptr;
  void* comm_ = nullptr;
  End end_ = End::Sending;
  uint64_t seed_ = 0;
};

class Registration {
 public:
  Registration(Comm& comm, Bytes bytes);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration() { end(); }

  [[nodiscard]] Slice slice(size_t offset, size_t size, int tag = 0) const;
  [[nodiscard]] Slice whole() const { return slice(0, bytes_.size()); }
  void end();

 private:
  Comm& comm_;
  Bytes bytes_;
  void* registration_ = nullptr;
  bool ended_ = false;
};

// A registered buffer. It draws a seed, so both ends must make one; at the sending end it holds that pattern.
struct Memory : Buffer, Registration {
  Memory(Comm& comm, size_t size);

  [[nodiscard]] bool holdsMessage() const { return holdsPattern(bytes(), seed); }

  uint64_t seed;
};

class Listener {
 public:
  explicit Listener(Net& net, int device = 0);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() { CHECK_OK(net_.closeListen(listener_)); }

  [[nodiscard]] const Handle& handle() const { return handle_; }
  // One call, unless `comm` is open already.
  Result tryAccept(Comm& comm);
  Comm accept();

 private:
  Net& net_;
  Handle handle_{};
  void* listener_ = nullptr;
};

class Connector {
 public:
  Connector(Net& net, const Handle& handle, int device = 0)
      : net_(net), device_(device), handle_(handle), scratch_(handle) {}

  // One call, unless `comm` is open already.
  Result tryConnect(Comm& comm);
  Comm connect();
  // Fails if it connects.
  Result awaitError();

 private:
  Net& net_;
  int device_;
  Handle handle_;
  Handle scratch_;  // the plugin may keep notes in it
};

// For the two ranks concerned: returns the caller's end.
Comm connectRanks(Rank& self, int sender, int receiver, int device = 0);

// Two comms that are connected together on one thread.
struct Ring {
  // For all ranks: `out` leads to the next, and `in` comes from the one before.
  explicit Ring(Rank& self);
  // `out` leads to `in`.
  explicit Ring(Net& net);
  Ring(Connector connector, Listener& listener) { join(connector, listener); }

  Comm out;
  Comm in;

 private:
  void join(Connector& connector, Listener& listener);
};

// Gives the listener's handle to the rank before, and returns that of the next.
Handle passHandleBack(Rank& self, const Listener& listener);

}  // namespace weft::functional
