#include "cli/net/connection.h"

#include "base/try.h"

namespace weft::cli {

Result<std::vector<ListenHandle>> exchangeHandles(RankGroup& group, const ListenHandle& own) {
  const std::vector<std::string> texts = WEFT_TRY(group.allGather({own.data(), own.size()}));
  std::vector<ListenHandle> handles(texts.size());
  for (size_t rank = 0; rank < texts.size(); ++rank) texts[rank].copy(handles[rank].data(), own.size());
  return handles;
}

Result<void> expectSize(size_t arrived, size_t sent) {
  if (arrived == sent) return {};
  return fail(Status::RemoteError, "wrong data: a message of {} bytes arrived with {}", sent, arrived);
}

Result<ListenHandle> Connection::listen(int device) {
  ListenHandle handle{};
  listener_ = WEFT_TRY(plugin_.listen(device, handle));
  return handle;
}

Result<void> Connection::connect(int device, ListenHandle peer) {
  const auto connectBothWays = [&]() -> Result<bool> {
    if (!sends_.comm) sends_.comm = WEFT_TRY(plugin_.connect(device, peer));
    if (!receives_.comm) receives_.comm = WEFT_TRY(plugin_.accept(listener_.get()));
    return sends_.comm && receives_.comm;
  };
  WEFT_TRY(deadline_.pollUntil("the connection", connectBothWays));
  listener_.reset();
  sends_.registration = WEFT_TRY(plugin_.registerMemory(sends_.comm.get(), memory_));
  receives_.registration = WEFT_TRY(plugin_.registerMemory(receives_.comm.get(), memory_));
  return {};
}

Result<void> Connection::start(Direction& direction, Bytes bytes) {
  direction.transfers.push_back({bytes});
  return postWaiting(direction);
}

Result<void> Connection::postWaiting(Direction& direction) {
  for (; direction.posted < direction.transfers.size(); ++direction.posted) {
    Transfer& next = direction.transfers[direction.posted];
    next.request = WEFT_TRY((plugin_.*direction.post)(direction.comm.get(), next.bytes, direction.registration.get()));
    if (next.request == nullptr) break;
  }
  return {};
}

// Returns the size of the oldest transfer, if that is done.
Result<std::optional<size_t>> Connection::advance(Direction& direction) {
  WEFT_TRY(postWaiting(direction));
  if (direction.posted == 0) return std::optional<size_t>();
  Transfer& oldest = direction.transfers.front();
  if (oldest.request == nullptr) return oldest.moved;
  const std::optional<size_t> done = WEFT_TRY(plugin_.test(oldest.request));
  if (!done) return done;
  oldest.request = nullptr;
  if (!oldest.moved) {
    oldest.moved = done;
    if (memory_.onGpu && &direction == &receives_ && *done > 0) {
      const Bytes received = oldest.bytes.first(std::min(*done, oldest.bytes.size()));
      oldest.request = WEFT_TRY(plugin_.iflush(direction.comm.get(), received, direction.registration.get()));
    }
  }
  return oldest.request == nullptr ? oldest.moved : std::nullopt;
}

// Like advance, but also removes that transfer.
Result<std::optional<size_t>> Connection::poll(Direction& direction) {
  const std::optional<size_t> moved = WEFT_TRY(advance(direction));
  if (moved) {
    direction.transfers.pop_front();
    --direction.posted;
    largestMoved_ = std::max(largestMoved_, *moved);
  }
  return moved;
}

// Some plugins move a request only while it is being tested, so both directions are polled.
Result<size_t> Connection::finish(Direction& direction, Direction& opposite, const char* awaited) {
  std::optional<size_t> moved;
  const auto advanceBoth = [&]() -> Result<bool> {
    moved = WEFT_TRY(poll(direction));
    if (!moved) WEFT_TRY(advance(opposite));
    return moved.has_value();
  };
  WEFT_TRY(deadline_.pollUntil(awaited, advanceBoth));
  return moved.value_or(0);
}

}  // namespace weft::cli
