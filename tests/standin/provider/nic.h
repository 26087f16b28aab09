// A UDP socket and a thread that serves it, so that bytes move behind the caller's back as they do with hardware.
#pragma once

#include <map>
#include <set>
#include <thread>
#include <utility>

#include "standin/provider/outflow.h"
#include "standin/provider/wire.h"

namespace weft::standin {

// Apart from start and the destructor, everything needs the domain's lock.
class Nic {
 public:
  explicit Nic(Domain& domain) : domain_(domain) {}
  Nic(const Nic&) = delete;
  Nic& operator=(const Nic&) = delete;
  ~Nic();

  // If it fails, errno says why.
  bool start(uint32_t ip);

  // Names the endpoint, with the lowest number that is free.
  void add(Endpoint& endpoint);
  void remove(const Endpoint& endpoint);

  uint64_t nextTransfer() { return ++lastTransfer_; }
  // Tells the thread of a new transfer.
  void ring();
  void send(const Name& to, const Packet& packet, size_t payloadBytes) const;
  [[nodiscard]] bool hasHeardFrom(const Name& peer) const { return heardFrom_.contains({peer.ip, peer.port}); }

 private:
  void run();
  void onPacket(Packet& packet);
  bool transmit();
  [[nodiscard]] Endpoint* find(const Name& name) const;

  Domain& domain_;
  Name name_;
  int socket_ = -1;
  int doorbell_ = -1;
  bool rung_ = false;
  bool stopping_ = false;
  uint64_t lastTransfer_ = 0;
  Time now_{};  // stands still while the process is stopped
  std::map<uint16_t, Endpoint*> endpoints_;
  std::set<std::pair<uint32_t, uint16_t>> heardFrom_;
  std::thread thread_;
};

}  // namespace weft::standin
