#include "p2p/pending_connects.h"

#include <new>

#include "base/try.h"
#include "p2p/sender.h"

namespace weft::p2p {
namespace {

// A caller who goes on polling a failed connect sees the same error; one who comes back later tries afresh.
constexpr link::Time kFailureMemory = std::chrono::milliseconds(500);
// So that a caller who polls rarely still gets its error.
constexpr size_t kAttemptsAlwaysKept = 256;

}  // namespace

Status PendingConnects::connect(Owner owner, const Handle& handle, SendComm*& comm) {
  comm = nullptr;
  device_.engine.pollBootstrap();
  device_.engine.poll();
  dropAbandoned();
  const link::Time now = device_.engine.now();
  const Key key{owner, handle};
  const bool hasJustFailed = lastFailure_ && lastFailure_->key == key && now - lastFailure_->calledAt < kFailureMemory;
  const Status status = hasJustFailed ? Status::RemoteError : advance(key, comm);
  if (status == Status::RemoteError) lastFailure_ = {key, now};
  return status;
}

Status PendingConnects::advance(const Key& key, SendComm*& comm) {
  auto found = attempts_.find(key);
  if (found == attempts_.end()) {
    const Result<Sender*> sender = begin(key.second);
    if (!sender) return base::report(sender.error());
    try {
      found = attempts_.emplace(key, Attempt{*sender, {}}).first;
    } catch (const std::bad_alloc&) {
      (*sender)->destroy();
      throw;
    }
  }
  found->second.calledAt = device_.engine.now();
  Sender& sender = *found->second.sender;
  bool connected = false;
  const Status status = sender.commit(connected);
  if (connected) comm = &sender;
  if (status != Status::Ok) sender.destroy();
  if (connected || status != Status::Ok) attempts_.erase(found);
  return status;
}

Result<Sender*> PendingConnects::begin(const Handle& handle) {
  const link::ListenHandle target = WEFT_TRY(link::decodeHandle(handle));
  const link::Peer* peer = WEFT_TRY(device_.engine.connect(target));
  return Sender::open(device_, static_cast<PeerComms&>(peer->client(link::Addressee::Comms)), target.listener);
}

void PendingConnects::release(Owner owner) {
  std::erase_if(attempts_, [&](const auto& entry) {
    if (entry.first.first == owner) entry.second.sender->destroy();
    return entry.first.first == owner;
  });
}

void PendingConnects::dropAbandoned() {
  const link::Time now = device_.engine.now();
  if (attempts_.size() <= kAttemptsAlwaysKept || now - droppedAt_ < kFailureMemory) return;
  droppedAt_ = now;
  std::erase_if(attempts_, [&](const auto& entry) {
    const auto& [sender, calledAt] = entry.second;
    const bool abandoned = sender->hasFault() && now - calledAt > kFailureMemory;
    if (abandoned) sender->destroy();
    return abandoned;
  });
}

}  // namespace weft::p2p
