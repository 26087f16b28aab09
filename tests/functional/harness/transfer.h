// Checked traffic: both ends of a connection work through the same list of messages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <vector>

#include "functional/harness/comm.h"

namespace weft::functional {

struct Message {
  size_t bytes = 0;
  size_t spare = 0;  // by which its receive is larger
  int tag = 0;
  bool joinsPrevious = false;  // in one grouped receive
};
using Messages = std::vector<Message>;

Messages messagesOf(std::initializer_list<size_t> sizes, size_t repeats = 1);
// Eager and striped messages, about 2 MiB in all.
Messages mixedMessages();

// One end's part. Requests are tested in shuffled order, buffers lie at odd addresses with guard bytes between them,
// and each is overwritten as soon as its request is done.
class Transfer {
 public:
  Transfer(Comm& comm, const Messages& messages);

  // Open requests: per comm at a receiving end, and per tag at a sending end.
  void limitWindow(size_t requests) { window_ = requests; }
  // Sends with this tag wait.
  void holdBack(std::optional<int> tag) { heldTag_ = tag; }

  // Each returns whether anything moved.
  bool post();
  bool poll();
  bool step();
  void finish(Place place = Place());

  [[nodiscard]] size_t posted() const { return posted_; }
  [[nodiscard]] bool finished() const { return waiting_.empty() && open_.empty(); }
  [[nodiscard]] Buffer& buffer() { return memory_; }

 private:
  struct Item {
    Message message;
    size_t offset = 0;
    uint64_t seed = 0;
  };
  struct Operation {
    size_t firstItem = 0;
    size_t items = 1;
    Request request;
  };

  static std::vector<Item> layOut(Comm& comm, const Messages& messages);
  [[nodiscard]] int queueOf(const Operation& operation) const;
  bool tryPost(Operation& operation);
  void conclude(const Operation& operation);

  Comm& comm_;
  std::vector<Item> items_;
  Memory memory_;
  std::vector<Operation> waiting_;
  std::vector<Operation> open_;
  size_t posted_ = 0;
  size_t window_ = kMaxReceives;
  std::optional<int> heldTag_;
  uint64_t shuffle_ = 1;
};

void finishTogether(std::initializer_list<Transfer*> transfers, Place place = Place());
// Sends the messages on `out` while receiving them on `in`.
void circulate(Ring& ring, const Messages& messages = mixedMessages(), Place place = Place());

}  // namespace weft::functional
