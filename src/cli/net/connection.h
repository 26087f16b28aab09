// A comm in each direction between two ranks. Transfers start without waiting and finish in the order they started.
#pragma once

#include <deque>

#include "cli/launch/group.h"
#include "cli/net/pacer.h"
#include "cli/net/plugin.h"
#include "weft/status.h"

namespace weft::cli {

class Connection {
 public:
  // All messages must lie in `memory`, which must outlive the connection.
  Connection(NetPlugin& plugin, Group& group, Bytes memory) : plugin_(plugin), memory_(memory), pacer_(group) {}

  // First listen, then carry the handle to the peer and bring back the peer's, then connect.
  Result<ListenHandle> listen(int device);
  Result<void> connect(int device, ListenHandle peer);

  Result<void> startSend(Bytes message) { return start(sends_, message); }
  Result<void> startReceive(Bytes buffer) { return start(receives_, buffer); }

  // These two wait for the oldest transfer of their kind, of which there must be one.
  Result<void> finishSend();
  // Returns the size of the message.
  Result<size_t> finishReceive();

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
  Result<size_t> finish(Direction& direction, Direction& opposite, const char* awaited);

  NetPlugin& plugin_;
  Bytes memory_;
  Pacer pacer_;
  PluginObject listener_;
  Direction sends_{&NetPlugin::isend};
  Direction receives_{&NetPlugin::irecv};
};

}  // namespace weft::cli
