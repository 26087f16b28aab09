// Makes two-way Connections out of one-way comms: the side that accepts a comm connects back to its sender.
#pragma once

#include <list>
#include <map>

#include "coll/connection.h"

namespace weft::coll {

class Connector {
 public:
  struct Accepted {
    Hello hello;
    std::unique_ptr<Connection> connection;
  };

  static Result<std::unique_ptr<Connector>> open(Transport& transport);

  Connector(const Connector&) = delete;
  Connector& operator=(const Connector&) = delete;
  ~Connector();

  [[nodiscard]] const Handle& handle() const { return handle_; }

  // The caller must keep calling `accept`, which also attaches the comm that comes back.
  std::shared_ptr<Connection> connect(const Handle& to, Hello::Purpose purpose, const RankInfo& sender);
  // The next connection that another side has opened.
  std::optional<Accepted> accept();

 private:
  explicit Connector(Transport& transport) : transport_(transport) {}

  std::optional<Accepted> onHello(RecvComm& comm, const Hello& hello);

  Transport& transport_;
  Handle handle_{};
  Listener* listener_ = nullptr;
  std::list<Connection> awaitingHello_;                            // each has only a receive comm
  std::map<uint64_t, std::weak_ptr<Connection>> awaitingReverse_;  // by Hello::connectionId
  uint64_t lastConnectionId_ = 0;
};

}  // namespace weft::coll
