#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <span>

#include "base/list.h"
#include "fabric/fabric.h"
#include "link/outlet.h"
#include "link/packet.h"

namespace weft::link {

class PacketSink : public Interface {
 public:
  virtual void onPacket(std::span<const std::byte> packet) = 0;
};

// Where all peers reach one NIC. It receives only into our own buffers, so it never has to be fenced,
// and its address stays good for as long as the device lives.
class ControlPort {
 public:
  ControlPort(std::unique_ptr<fabric::Port> port, PacketPool& packets, size_t packetBytes, PacketSink& sink);

  // What all peers' packets leave by: at first this port itself.
  [[nodiscard]] const std::shared_ptr<Exit>& exit() const { return exit_; }
  void replaceExit(std::unique_ptr<fabric::Port> port) { exit_ = std::make_shared<Exit>(Exit{std::move(port)}); }

  // False if memory ran out.
  bool addBuffers(size_t count);
  // Posts the buffers that the port refused or failed earlier.
  [[gnu::noinline]] void replenish();

 private:
  struct Inbox final : fabric::Operation, base::Link<> {
    Inbox(ControlPort& port, const fabric::Buffer& buffer) : owner(port), space(buffer) {}
    [[gnu::flatten]] void complete(const fabric::Completion& completion) override;

    ControlPort& owner;
    fabric::Buffer space;  // of a packet that is never released
  };

  bool post(Inbox& inbox);

  PacketPool& packets_;
  size_t packetBytes_;
  PacketSink& sink_;
  base::List<Inbox> unposted_;
  std::deque<Inbox> inboxes_;
  std::shared_ptr<Exit> own_;
  std::shared_ptr<Exit> exit_ = own_;
};

}  // namespace weft::link
