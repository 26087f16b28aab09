#include "functional/harness/transfer.h"

#include <algorithm>

namespace weft::functional {
namespace {

constexpr size_t kGuardBytes = 67;

size_t extent(const Message& message) { return message.bytes + message.spare + kGuardBytes; }

}  // namespace

Messages messagesOf(std::initializer_list<size_t> sizes, size_t repeats) {
  Messages messages;
  for (size_t i = 0; i < repeats; ++i) {
    for (const size_t bytes : sizes) messages.push_back({.bytes = bytes});
  }
  return messages;
}

Messages mixedMessages() { return messagesOf({kMiB, 8, 300'001, 4096, kEagerLimit, 512 * kKiB, 0, kEagerLimit + 1}); }

std::vector<Transfer::Item> Transfer::layOut(Comm& comm, const Messages& messages) {
  std::vector<Item> items;
  size_t offset = kGuardBytes;
  for (const Message& message : messages) {
    items.push_back({message, offset, comm.nextSeed()});
    offset += extent(message);
  }
  return items;
}

Transfer::Transfer(Comm& comm, const Messages& messages)
    : comm_(comm), items_(layOut(comm, messages)), memory_(comm, items_.back().offset + extent(messages.back())) {
  for (size_t i = 0; i < items_.size(); ++i) {
    const Item& item = items_[i];
    if (comm.sends()) writePattern(memory_.bytes().subspan(item.offset, item.message.bytes), item.seed);
    if (item.message.joinsPrevious && !comm.sends()) {
      ++waiting_.back().items;
    } else {
      waiting_.push_back({.firstItem = i, .items = 1, .request = {}});
    }
  }
}

int Transfer::queueOf(const Operation& operation) const {
  return comm_.sends() ? items_[operation.firstItem].message.tag : 0;
}

bool Transfer::tryPost(Operation& operation) {
  const int queue = queueOf(operation);
  const auto inQueue = [&](const Operation& other) { return queueOf(other) == queue; };
  if (queue == heldTag_) return false;
  if (static_cast<size_t>(std::count_if(open_.begin(), open_.end(), inQueue)) >= window_) return false;

  std::array<Slice, kMaxGroup> group;
  for (size_t i = 0; i < operation.items; ++i) {
    const auto& [message, offset, seed] = items_[operation.firstItem + i];
    group.at(i) = memory_.slice(offset, message.bytes + (comm_.sends() ? 0 : message.spare), message.tag);
  }
  operation.request = comm_.tryPost(std::span(group).first(operation.items));
  CHECK_OK(operation.request.result());
  return operation.request.taken();
}

// Like NCCL's connections on a shared comm, a tag that is stuck does not stop the others.
bool Transfer::post() {
  const size_t before = posted_;
  std::vector<int> stuck;
  size_t kept = 0;
  for (Operation& operation : waiting_) {
    const bool mayGo = std::find(stuck.begin(), stuck.end(), queueOf(operation)) == stuck.end();
    if (mayGo && tryPost(operation)) {
      open_.push_back(operation);
      ++posted_;
      continue;
    }
    if (mayGo) stuck.push_back(queueOf(operation));
    waiting_[kept++] = operation;
  }
  waiting_.resize(kept);
  return posted_ != before;
}

void Transfer::conclude(const Operation& operation) {
  CHECK_OK(operation.request.result());
  for (size_t i = 0; i < operation.items; ++i) {
    const auto& [message, offset, seed] = items_[operation.firstItem + i];
    const Bytes bytes = memory_.bytes().subspan(offset, message.bytes);
    CHECK_EQ(operation.request.size(i), message.bytes);
    if (!holdsPattern(bytes, seed)) {
      fail(text("message ", operation.firstItem + i, " of ", message.bytes, " bytes with tag ", message.tag,
                " is wrong at the ", comm_.sends() ? "sender" : "receiver"));
    }
    fill(bytes, comm_.sends() ? kFreed : kPoison);
  }
}

bool Transfer::poll() {
  const size_t before = open_.size();
  for (size_t tests = 0; tests < std::min(before, kMaxGroup); ++tests) {
    shuffle_ = shuffle_ * 6364136223846793005 + 1;
    Operation& operation = open_[(shuffle_ >> 33) % open_.size()];
    if (!operation.request.poll()) continue;
    conclude(operation);
    operation = open_.back();
    open_.pop_back();
  }
  const bool moved = open_.size() != before;
  if (moved && finished() && !comm_.sends() && !holdsOnly(memory_.bytes(), kPoison)) {
    fail("bytes landed outside a message, or after its receive was done");
  }
  return moved;
}

bool Transfer::step() {
  const bool postedMore = post();
  return poll() || postedMore;
}

void Transfer::finish(Place place) { finishTogether({this}, place); }

void finishTogether(std::initializer_list<Transfer*> transfers, Place place) {
  const auto isFinished = [](const Transfer* transfer) { return transfer->finished(); };
  for (Pacer pacer("a transfer", place); !std::all_of(transfers.begin(), transfers.end(), isFinished);) {
    bool moved = false;
    for (Transfer* transfer : transfers) moved = transfer->step() || moved;
    pacer.step(moved);
  }
}

void circulate(Ring& ring, const Messages& messages, Place place) {
  Transfer sends(ring.out, messages);
  Transfer receives(ring.in, messages);
  finishTogether({&receives, &sends}, place);
}

}  // namespace weft::functional
