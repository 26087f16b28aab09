#include "ofi/port.h"

#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <algorithm>
#include <cstring>

#include "ofi/addresses.h"
#include "ofi/region.h"

namespace weft::ofi {

using fabric::Buffer;
using fabric::Operation;
using fabric::PeerAddr;
using fabric::PostResult;

Port::Port(Engine& engine, const Offer& offer, BoundRegions& boundRegions, size_t nic, EndpointFids endpoint)
    : engine_(engine),
      offer_(offer),
      boundRegions_(boundRegions),
      nic_(nic),
      injectBytes_(offer.nics[nic].info->tx_attr->inject_size),
      endpoint_(std::move(endpoint)) {}

Port::~Port() {
  if (endpoint_.listener) {
    // One poll serves 128 ready sockets, in turn; these reach the half-accepted ones even among a thousand others.
    constexpr int kPolls = 8;
    endpoint_.listener.stopAccepting();
    for (int poll = 0; poll < kPolls; ++poll) engine_.drain();
  }
  // rxm uses a connection that it has freed, if closing finds an unread completion of it.
  engine_.catchUp();
  boundRegions_.detach(nic_, endpoint_.handle.get());
  if (noticeReceives_) noticeReceives_->stop();
  endpoint_.handle.reset();
  engine_.settle(*this);
  if (noticeReceives_) engine_.keepPosted(nullptr);
}

Result<PeerAddr> Port::insertAddress(const fabric::Address& remote) {
  Result<fabric::Address> local = localize(remote, address(), offer_.nics[nic_]);
  if (!local) return failure(local.error());
  uint32_t salt = 0;
  if (offer_.bindsRegions()) {
    local->size -= uint8_t{sizeof salt};
    std::memcpy(&salt, &remote.bytes[local->size], sizeof salt);
    std::fill(local->bytes.begin() + local->size, local->bytes.end(), std::byte{});
  }
  const Result<fi_addr_t> entry = insert(*local);
  if (!entry) return failure(entry.error());
  return PeerAddr{salt} << 32 | *entry;
}

Result<fi_addr_t> Port::insert(const fabric::Address& address) {
  for (KnownRoute& known : routes_) {
    if (known.address != address) continue;
    ++known.users;
    return known.entry;
  }
  alignas(sockaddr_storage) const auto bytes = address.bytes;
  fi_addr_t entry = FI_ADDR_NOTAVAIL;
  const int inserted = fi_av_insert(endpoint_.routes.get(), bytes.data(), 1, &entry, 0, nullptr);
  if (inserted < 0) return failure(callFailed("fi_av_insert", inserted));
  if (inserted == 0) return failure(Status::RemoteError, "libfabric does not accept the peer's address");
  routes_.push_back({address, entry, 1});
  return entry;
}

void Port::removeAddress(PeerAddr route) {
  // On a NIC, a pending post must not lose its address, and nothing tells when the last inject has left.
  if (!offer_.quirks.kernelSockets) return;
  fi_addr_t entry = entryOf(route);
  const auto known = std::find_if(routes_.begin(), routes_.end(), [&](auto& it) { return it.entry == entry; });
  if (known == routes_.end() || --known->users > 0) return;
  routes_.erase(known);
  fi_av_remove(endpoint_.routes.get(), &entry, 1, 0);
}

Result<void> Port::enableWrites() {
  fid_ep* handle = endpoint_.handle.get();
  if (offer_.bindsRegions()) return boundRegions_.attach(nic_, engine_.domain(), handle, endpoint_.salt);
  if (!offer_.quirks.bareDevice) return {};
  noticeReceives_ = std::make_unique<NoticeReceives>();
  engine_.keepPosted(noticeReceives_.get());
  return noticeReceives_->open(engine_.domain(), handle, offer_.info().rx_attr->size);
}

inline void* Port::descriptorOf(const Buffer& buffer) const {
  // A provider that binds its regions finds out for itself where a local buffer lies.
  const bool wanted = offer_.traits.needsLocalRegion || (offer_.traits.takesGpuMemory && !offer_.bindsRegions());
  return wanted ? Region::descriptorOf(buffer, nic_) : nullptr;
}

PostResult Port::send(PeerAddr to, const Buffer& message, Operation& operation) {
  fid_ep* handle = endpoint_.handle.get();
  if (message.bytes <= injectBytes_) {
    errno = 0;
    const ssize_t code = fi_inject(handle, message.data, message.bytes, entryOf(to));
    return code == 0 ? PostResult::Finished : engine_.refusal(code);
  }
  return engine_.post(*this, operation, [&](Context* context) {
    return fi_send(handle, message.data, message.bytes, descriptorOf(message), entryOf(to), context);
  });
}

PostResult Port::receive(const Buffer& space, Operation& operation) {
  return engine_.post(*this, operation, [&](Context* context) {
    return fi_recv(endpoint_.handle.get(), space.data, space.bytes, descriptorOf(space), FI_ADDR_UNSPEC, context);
  });
}

PostResult Port::write(PeerAddr to, const Buffer& source, const fabric::WriteTarget& target, Operation& operation) {
  return engine_.post(*this, operation, [&](Context* context) {
    const iovec local{source.data, source.bytes};
    const fi_rma_iov remote{target.address, source.bytes, target.key ^ saltOf(to)};
    void* descriptor = descriptorOf(source);
    const fi_msg_rma message{&local, &descriptor, 1, entryOf(to), &remote, 1, context, target.immediate};
    const uint64_t notice = offer_.traits.hasImmediateData ? FI_REMOTE_CQ_DATA : 0;
    return fi_writemsg(endpoint_.handle.get(), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE | notice);
  });
}

PostResult Port::read(PeerAddr from, const Buffer& space, const fabric::ReadSource& source, Operation& operation) {
  return engine_.post(*this, operation, [&](Context* context) {
    return fi_read(endpoint_.handle.get(), space.data, space.bytes, descriptorOf(space), entryOf(from), source.address,
                   source.key ^ saltOf(from), context);
  });
}

PostResult Port::sendTagged(PeerAddr to, const Buffer& message, uint64_t tag, Operation& operation) {
  return engine_.post(*this, operation, [&](Context* context) {
    const iovec local{message.data, message.bytes};
    void* descriptor = descriptorOf(message);
    const fi_msg_tagged tagged{&local, &descriptor, 1, entryOf(to), tag ^ saltOf(to), 0, context, 0};
    return fi_tsendmsg(endpoint_.handle.get(), &tagged, FI_COMPLETION | FI_DELIVERY_COMPLETE);
  });
}

PostResult Port::receiveTagged(const Buffer& space, uint64_t tag, Operation& operation) {
  return engine_.post(*this, operation, [&](Context* context) {
    return fi_trecv(endpoint_.handle.get(), space.data, space.bytes, descriptorOf(space), FI_ADDR_UNSPEC,
                    tag ^ endpoint_.salt, 0, context);
  });
}

}  // namespace weft::ofi
