// A comm to one rank and a comm from one. Transfers start without waiting and finish in the order they started.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "cli/net/deadline.h"
#include "cli/net/memory.h"
#include "cli/net/plugin.h"

namespace weft::cli {

// Every rank's handle, by rank.
Result<std::vector<ListenHandle>> exchangeHandles(RankGroup& group, const ListenHandle& own);

Result<void> expectSize(size_t arrived, size_t sent);

class Connection {
 public:
  // All messages must lie in `memory`, which must outlive the connection. On a GPU, a receive includes its flush.
  Connection(NetPlugin& plugin, Deadline deadline, const Memory& memory)
      : plugin_(plugin), memory_(memory), deadline_(deadline) {}

  // First listen, then carry the handle to the peer and bring back the peer's, then connect.
  Result<ListenHandle> listen(int device);
  Result<void> connect(int device, ListenHandle peer);

  Result<void> startSend(Bytes message) { return start(sends_, message); }
  Result<void> startReceive(Bytes buffer) { return start(receives_, buffer); }

  // These two wait for the oldest transfer of their kind, of which there must be one, and return its size.
  Result<size_t> finishSend() { return finish(sends_, receives_, "a send to finish"); }
  Result<size_t> finishReceive() { return finish(receives_, sends_, "a message to arrive"); }

  // The same without waiting: empty if it is not done.
  Result<std::optional<size_t>> pollSend() { return poll(sends_); }
  Result<std::optional<size_t>> pollReceive() { return poll(receives_); }

  [[nodiscard]] size_t largestMoved() const { return largestMoved_; }
  [[nodiscard]] size_t openSends() const { return sends_.transfers.size(); }
  [[nodiscard]] size_t openReceives() const { return receives_.transfers.size(); }

 private:
  struct Transfer {
    Bytes bytes;
    void* request = nullptr;        // null once it is done
    std::optional<size_t> moved{};  // once this is set, `request` is the flush
  };

  struct Direction {
    Result<void*> (NetPlugin::*post)(void* comm, Bytes bytes, void* registration);
    PluginObject comm{};
    PluginObject registration{};
    std::deque<Transfer> transfers{};
    size_t posted = 0;  // how many of them the plugin has taken
  };

  Result<void> start(Direction& direction, Bytes bytes);
  Result<void> postWaiting(Direction& direction);
  Result<std::optional<size_t>> advance(Direction& direction);
  Result<std::optional<size_t>> poll(Direction& direction);
  Result<size_t> finish(Direction& direction, Direction& opposite, const char* awaited);

  NetPlugin& plugin_;
  const Memory& memory_;
  Deadline deadline_;
  size_t largestMoved_ = 0;
  PluginObject listener_;
  Direction sends_{&NetPlugin::isend};
  Direction receives_{&NetPlugin::irecv};
};

}  // namespace weft::cli
