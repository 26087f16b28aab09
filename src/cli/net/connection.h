// A comm to one rank and a comm from one. Transfers start without waiting and finish in the order they started.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "cli/launch/group.h"
#include "cli/net/pacer.h"
#include "cli/net/plugin.h"
#include "weft/status.h"

namespace weft::cli {

// Every rank's handle, by rank.
Result<std::vector<ListenHandle>> exchangeHandles(Group& group, const ListenHandle& own);

Result<void> expectSize(size_t arrived, size_t sent);

class Connection {
 public:
  // All messages must lie in `memory`, which must outlive the connection.
  Connection(NetPlugin& plugin, Pacer pacer, Bytes memory) : plugin_(plugin), memory_(memory), pacer_(pacer) {}

  // First listen, then carry the handle to the peer and bring back the peer's, then connect.
  Result<ListenHandle> listen(int device);
  Result<void> connect(int device, ListenHandle peer);

  Result<void> startSend(Bytes message) { return start(sends_, message); }
  Result<void> startReceive(Bytes buffer) { return start(receives_, buffer); }

  // These two wait for the oldest transfer of their kind, of which there must be one.
  Result<void> finishSend();
  // Returns the size of the message.
  Result<size_t> finishReceive();

  // The same, without waiting.
  Result<bool> pollSend();
  Result<std::optional<size_t>> pollReceive() { return poll(receives_); }

  [[nodiscard]] size_t openSends() const { return sends_.transfers.size(); }
  [[nodiscard]] size_t openReceives() const { return receives_.transfers.size(); }

 private:
  struct Transfer {
    Bytes bytes;
    void* request = nullptr;
    bool done = false;
    size_t moved = 0;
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
  Result<bool> advance(Direction& direction);
  Result<std::optional<size_t>> poll(Direction& direction);
  Result<size_t> finish(Direction& direction, Direction& opposite, const char* awaited);

  NetPlugin& plugin_;
  Bytes memory_;
  Pacer pacer_;
  PluginObject listener_;
  Direction sends_{&NetPlugin::isend};
  Direction receives_{&NetPlugin::irecv};
};

}  // namespace weft::cli
