// The data calls. Each checks its post and leaves it to the NIC.
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "standin/provider/domain.h"
#include "standin/provider/endpoint.h"

namespace weft::standin {
namespace {

struct Post {
  Kind kind;
  iovec buffer;
  void* descriptor;
  fi_addr_t peer;
  void* context;
  uint64_t flags = 0;
  uint64_t keyOrTag = 0;
  uint64_t address = 0;
  uint64_t data = 0;
};

void checkEndpoint(const Endpoint& endpoint, uint64_t caps) {
  demand(endpoint.enabled, "endpoint state", "a post before fi_enable");
  demand((endpoint.caps & caps) == caps, "capabilities", "the endpoint was not opened for this kind of post");
}

void checkTag(const Personality& personality, uint64_t tag) {
  demand((tag & ~personality.tagMask) == 0, "tags", "this one has too many bits");
}

void checkTransmit(const Endpoint& endpoint, const Post& post, bool injected) {
  constexpr uint64_t kKnownFlags = FI_COMPLETION | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_REMOTE_CQ_DATA;
  const Personality& personality = endpoint.domain.personality;
  const bool rma = post.kind == Kind::Write || post.kind == Kind::Read;
  checkEndpoint(endpoint, flagsOf(post.kind));
  demand((post.flags & ~kKnownFlags) == 0, "capabilities", "a flag that is not offered");
  const size_t limit = injected ? personality.injectBytes : rma ? personality.maxRmaBytes : personality.maxSendBytes;
  demand(post.buffer.iov_len <= limit, "size limits", "the post is too large");
  if ((post.flags & FI_REMOTE_CQ_DATA) != 0) {
    demand(post.kind == Kind::Write && personality.writesCarryData, "completion data", "this post cannot carry any");
    demand(post.data <= UINT32_MAX, "completion data", "it has more than 32 bits");
  }
  if (post.kind == Kind::Tagged) checkTag(personality, post.keyOrTag);
  demand(!rma || post.keyOrTag <= UINT32_MAX, "keys", "this one has more than 32 bits");
  const auto& names = endpoint.av->names;
  demand(post.peer < names.size() && names[post.peer], "addresses", "the destination is not in the address vector");
}

ssize_t transmit(fid_ep* handle, const Post& post, bool injected = false) {
  auto& endpoint = as<Endpoint>(handle);
  Domain& domain = endpoint.domain;
  const Call call(domain);
  checkTransmit(endpoint, post, injected);
  Transfer transfer;
  const auto [data, bytes] = post.buffer;
  if (!injected) transfer.buffer = describe(endpoint, data, bytes, post.descriptor, flagsOf(post.kind));
  if (endpoint.transmitDepth == kQueueDepth) return -FI_EAGAIN;
  ++endpoint.transmitDepth;

  if (injected) {
    fetch({static_cast<std::byte*>(data), bytes, nullptr}, 0, transfer.copy.emplace(bytes).data(), bytes);
  } else {
    borrowContext(domain, transfer.context = post.context);
    if (transfer.buffer.registration != nullptr) ++transfer.buffer.registration->posts;
  }
  transfer.header = {.from = endpoint.name,
                     .to = *endpoint.av->names[post.peer],
                     .transfer = domain.nic.nextTransfer(),
                     .bytes = bytes,
                     .keyOrTag = post.keyOrTag,
                     .address = post.address,
                     .data = post.data,
                     .kind = post.kind,
                     .hasData = (post.flags & FI_REMOTE_CQ_DATA) != 0,
                     .ordered = post.kind == Kind::Write ? endpoint.ordersWrites : endpoint.ordersSends};
  Outflow& flow = endpoint.outflows.try_emplace(transfer.header.to, endpoint).first->second;
  flow.add(std::move(transfer));
  domain.nic.ring();
  return 0;
}

ssize_t expect(fid_ep* handle, void* data, size_t bytes, void* descriptor, fi_addr_t source, void* context,
               std::optional<uint64_t> tag) {
  auto& endpoint = as<Endpoint>(handle);
  Domain& domain = endpoint.domain;
  const Call call(domain);
  checkEndpoint(endpoint, FI_RECV | (tag ? FI_TAGGED : FI_MSG));
  demand(source == FI_ADDR_UNSPEC, "capabilities", "FI_DIRECTED_RECV is not offered");
  if (tag) checkTag(domain.personality, *tag);
  const Place space = describe(endpoint, data, bytes, descriptor, FI_RECV);
  if (endpoint.receiveDepth == kQueueDepth) return -FI_EAGAIN;
  ++endpoint.receiveDepth;
  borrowContext(domain, context);
  if (space.registration != nullptr) ++space.registration->posts;
  endpoint.receives.push_back({space, context, tag});
  return 0;
}

template <class Message>
Post postOf(Kind kind, const Message& message, uint64_t flags) {
  demand(message.iov_count == 1, "size limits", "a post has one buffer");
  void* descriptor = message.desc != nullptr ? *message.desc : nullptr;
  return {kind, *message.msg_iov, descriptor, message.addr, message.context, flags, 0, 0, message.data};
}

template <Kind Direction>
ssize_t transmitRma(fid_ep* handle, const fi_msg_rma* message, uint64_t flags) {
  Post post = postOf(Direction, *message, flags);
  demand(message->rma_iov_count == 1 && message->rma_iov->len == post.buffer.iov_len, "size limits",
         "the two sides of an RMA differ");
  post.keyOrTag = message->rma_iov->key;
  post.address = message->rma_iov->addr;
  return transmit(handle, post);
}

}  // namespace

fi_ops_msg* messageCalls() {
  static fi_ops_msg calls = [] {
    fi_ops_msg table{};
    table.size = sizeof table;
    table.recv = [](fid_ep* handle, void* data, size_t bytes, void* descriptor, fi_addr_t source, void* context) {
      return expect(handle, data, bytes, descriptor, source, context, std::nullopt);
    };
    table.send = [](fid_ep* handle, const void* data, size_t bytes, void* descriptor, fi_addr_t peer, void* context) {
      return transmit(handle, {Kind::Send, {const_cast<void*>(data), bytes}, descriptor, peer, context});
    };
    table.inject = [](fid_ep* handle, const void* data, size_t bytes, fi_addr_t peer) {
      return transmit(handle, {Kind::Send, {const_cast<void*>(data), bytes}, nullptr, peer, nullptr}, true);
    };
    return table;
  }();
  return &calls;
}

fi_ops_tagged* taggedCalls() {
  static fi_ops_tagged calls = [] {
    fi_ops_tagged table{};
    table.size = sizeof table;
    table.recv = [](fid_ep* handle, void* data, size_t bytes, void* descriptor, fi_addr_t source, uint64_t tag,
                    uint64_t ignored, void* context) {
      demand(ignored == 0, "tags", "wildcards are not offered");
      return expect(handle, data, bytes, descriptor, source, context, tag);
    };
    table.sendmsg = [](fid_ep* handle, const fi_msg_tagged* message, uint64_t flags) {
      Post post = postOf(Kind::Tagged, *message, flags);
      post.keyOrTag = message->tag;
      return transmit(handle, post);
    };
    return table;
  }();
  return &calls;
}

fi_ops_rma* rmaCalls() {
  static fi_ops_rma calls = [] {
    fi_ops_rma table{};
    table.size = sizeof table;
    table.writemsg = transmitRma<Kind::Write>;
    table.readmsg = transmitRma<Kind::Read>;
    table.read = [](fid_ep* handle, void* data, size_t bytes, void* descriptor, fi_addr_t peer, uint64_t address,
                    uint64_t key, void* context) {
      return transmit(handle, {Kind::Read, {data, bytes}, descriptor, peer, context, 0, key, address});
    };
    return table;
  }();
  return &calls;
}

}  // namespace weft::standin
