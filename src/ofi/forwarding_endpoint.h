#pragma once

#include <memory>
#include <utility>

#include "fabric/fabric.h"
#include "ofi/completion_queue.h"

namespace weft::ofi {

// The base of an endpoint that adds a check around the posts of another, which then pays nothing where none is needed.
class ForwardingEndpoint : public fabric::Endpoint {
 public:
  using Buffer = fabric::Buffer;
  using Operation = fabric::Operation;
  using PeerAddr = fabric::PeerAddr;
  using PostResult = fabric::PostResult;

  explicit ForwardingEndpoint(std::unique_ptr<fabric::Endpoint> inner) : inner_(std::move(inner)) {}

  [[nodiscard]] const fabric::Address& address() const override { return inner_->address(); }
  Result<PeerAddr> insertAddress(const fabric::Address& remote) override { return inner_->insertAddress(remote); }
  void removeAddress(PeerAddr peer) override { inner_->removeAddress(peer); }
  void markGone(PeerAddr peer) override { inner_->markGone(peer); }
  Result<void> enableWrites() override { return inner_->enableWrites(); }
  bool isQuickToClose() override { return inner_->isQuickToClose(); }
  void markKnownTo(PeerAddr peer) override { inner_->markKnownTo(peer); }

  PostResult send(PeerAddr to, const Buffer& message, Operation& operation) override {
    return admit(PostKind::Send, message) ? posted(to, inner_->send(to, message, operation)) : PostResult::Failed;
  }
  PostResult receive(const Buffer& space, Operation& operation) override {
    return admit(PostKind::Receive, space) ? inner_->receive(space, operation) : PostResult::Failed;
  }
  PostResult write(PeerAddr to, const Buffer& source, const fabric::WriteTarget& target,
                   Operation& operation) override {
    return admit(PostKind::Write, source) ? posted(to, inner_->write(to, source, target, operation))
                                          : PostResult::Failed;
  }
  PostResult read(PeerAddr from, const Buffer& space, const fabric::ReadSource& source, Operation& operation) override {
    return admit(PostKind::Read, space) ? posted(from, inner_->read(from, space, source, operation))
                                        : PostResult::Failed;
  }
  PostResult sendTagged(PeerAddr to, const Buffer& message, uint64_t tag, Operation& operation) override {
    return admit(PostKind::TaggedSend, message) ? posted(to, inner_->sendTagged(to, message, tag, operation))
                                                : PostResult::Failed;
  }
  PostResult receiveTagged(const Buffer& space, uint64_t tag, Operation& operation) override {
    return admit(PostKind::TaggedReceive, space) ? inner_->receiveTagged(space, tag, operation) : PostResult::Failed;
  }
  PostResult receiveTaggedFrom(PeerAddr sender, const Buffer& space, uint64_t tag, Operation& operation) override {
    return admit(PostKind::TaggedReceive, space) ? inner_->receiveTaggedFrom(sender, space, tag, operation)
                                                 : PostResult::Failed;
  }

 protected:
  // For a destructor.
  std::unique_ptr<fabric::Endpoint> releaseInner() { return std::move(inner_); }

 private:
  [[nodiscard]] virtual bool mayPost(const Buffer& /*local*/) const { return true; }
  virtual void beforePost(PostKind /*kind*/, const Buffer& /*local*/) {}
  virtual void onPost(PeerAddr /*peer*/, PostResult /*result*/) {}

  bool admit(PostKind kind, const Buffer& local) {
    beforePost(kind, local);
    return mayPost(local);
  }
  PostResult posted(PeerAddr peer, PostResult result) {
    onPost(peer, result);
    return result;
  }

  std::unique_ptr<fabric::Endpoint> inner_;
};

}  // namespace weft::ofi
