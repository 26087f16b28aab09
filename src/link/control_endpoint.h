#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <span>

#include "base/list.h"
#include "fabric/fabric.h"
#include "link/packet.h"
#include "link/rail/control_path.h"

namespace weft::link {

class PacketSink : public Interface {
 public:
  virtual void onPacket(std::span<const std::byte> packet) = 0;
};

// Where all peers reach one NIC. It receives only into our own buffers, so it never has to be fenced,
// and its address stays good for as long as the device lives.
class ControlEndpoint {
 public:
  ControlEndpoint(std::unique_ptr<fabric::Endpoint> endpoint, PacketPool& packets, size_t packetBytes,
                  PacketSink& sink);

  // What all peers' packets leave by: at first this endpoint itself.
  [[nodiscard]] const std::shared_ptr<TxEndpoint>& tx() const { return tx_; }
  void replaceTx(std::unique_ptr<fabric::Endpoint> endpoint) {
    tx_ = std::make_shared<TxEndpoint>(TxEndpoint{std::move(endpoint)});
  }

  // False if memory ran out.
  bool addBuffers(size_t count);
  // Posts the buffers that the endpoint refused or failed earlier.
  [[gnu::noinline]] void replenish();

 private:
  struct RecvBuffer final : fabric::Operation, base::Link<> {
    RecvBuffer(ControlEndpoint& endpoint, const fabric::Buffer& buffer) : owner(endpoint), space(buffer) {}
    [[gnu::flatten]] void complete(const fabric::Completion& completion) override;

    ControlEndpoint& owner;
    fabric::Buffer space;  // of a packet that is never released
  };

  bool post(RecvBuffer& buffer);

  PacketPool& packets_;
  size_t packetBytes_;
  PacketSink& sink_;
  base::List<RecvBuffer> unposted_;
  std::deque<RecvBuffer> buffers_;
  std::shared_ptr<TxEndpoint> own_;
  std::shared_ptr<TxEndpoint> tx_ = own_;
};

}  // namespace weft::link
