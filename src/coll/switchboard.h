// Makes lines out of one-way comms: whoever is dialled connects back.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>

#include "coll/line.h"

namespace weft::coll {

class Switchboard {
 public:
  struct Call {
    Hello hello;
    std::unique_ptr<Line> line;
  };

  static Result<std::unique_ptr<Switchboard>> open(Transport& transport);

  Switchboard(const Switchboard&) = delete;
  Switchboard& operator=(const Switchboard&) = delete;
  ~Switchboard();

  [[nodiscard]] const Handle& handle() const { return handle_; }

  // The line gets ready only while `answer` is called.
  std::shared_ptr<Line> dial(const Handle& to, Hello::Purpose purpose, const Seat& seat);
  // The next line that someone else dialled.
  std::optional<Call> answer();

 private:
  // A comm that has not said who it is.
  struct Caller {
    RecvComm* comm = nullptr;
    std::unique_ptr<Block> space;
    Request* request = nullptr;
  };

  explicit Switchboard(Transport& transport) : transport_(transport) {}

  void admit(RecvComm& comm);
  std::optional<Call> route(RecvComm& comm, const Hello& hello);

  Transport& transport_;
  Handle handle_{};
  Listener* listener_ = nullptr;
  std::list<Caller> callers_;
  std::map<uint64_t, std::weak_ptr<Line>> dialled_;
  uint64_t linesDialled_ = 0;
};

}  // namespace weft::coll
