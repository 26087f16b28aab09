#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <new>
#include <optional>
#include <random>
#include <vector>

#include "base/crc32c.h"
#include "base/try.h"
#include "ofi/address_table.h"
#include "ofi/addresses.h"
#include "ofi/descriptor_supply.h"
#include "ofi/efa_hidden_addresses.h"
#include "ofi/efa_release.h"
#include "ofi/endpoints.h"
#include "ofi/event_queue.h"
#include "ofi/gpu_memory.h"
#include "ofi/listener_guard.h"
#include "ofi/options.h"
#include "ofi/region.h"

namespace weft::ofi {
namespace {

using fabric::Buffer;
using fabric::Operation;
using fabric::PeerAddr;
using fabric::PostResult;

// An enabled fid_ep with an address vector of its own.
struct EndpointFids {
  std::unique_ptr<EventQueue> events;  // only on efa
  Fid<fid_av> av;
  Fid<fid_ep> handle;
  fabric::Address address;
  // Nonzero only with FI_MR_ENDPOINT. cxi can give a new endpoint the address of a closed one, and a region keeps its
  // key across a fence, so a write from before the fence could land. To prevent that, each endpoint XORs this random
  // number into its keys and tags, and appends it to its address so that senders can do the same.
  uint32_t salt = 0;
  ListenerGuard listener;
};

Result<EndpointFids> openFids(CompletionQueue& cq, const ProviderInfo& provider, const NicInfo& nic, QueueSizes sizes) {
  constexpr size_t kSmallAv = 4;  // the address vector grows, and most cheap endpoints serve one peer
  fi_av_attr attributes{};
  attributes.type = FI_AV_TABLE;
  attributes.count = provider.quirks.cheapEndpoints ? kSmallAv : 0;
  const Info info = provider.library->copy(nic.info.get());
  info->tx_attr->size = std::min(info->tx_attr->size, sizes.transmit);
  info->rx_attr->size = std::min(info->rx_attr->size, sizes.receive);
  const int likelyListener = provider.quirks.exposedListener ? ListenerGuard::nextDescriptor() : -1;

  EndpointFids endpoint;
  WEFT_TRY(openFid(endpoint.av, "fi_av_open",
                   [&](fid_av** made) { return fi_av_open(cq.domain(), &attributes, made, nullptr); }));
  WEFT_TRY(openFid(endpoint.handle, "fi_endpoint",
                   [&](fid_ep** made) { return fi_endpoint(cq.domain(), info.get(), made, nullptr); }));
  fid_ep* handle = endpoint.handle.get();
  WEFT_TRY(setOptions(handle, provider));
  WEFT_TRY(forbidCudaCalls(handle, provider));
  WEFT_TRY(checkedCall("fi_ep_bind", [&] { return fi_ep_bind(handle, &endpoint.av->fid, 0); }));
  WEFT_TRY(checkedCall("fi_ep_bind", [&] { return fi_ep_bind(handle, &cq.handle()->fid, FI_TRANSMIT | FI_RECV); }));
  if (provider.quirks.efaOptions) {
    endpoint.events = WEFT_TRY(EventQueue::open(cq));
    WEFT_TRY(checkedCall("fi_ep_bind", [&] { return fi_ep_bind(handle, endpoint.events->handle(), 0); }));
  }
  WEFT_TRY(checkedCall("fi_enable", [&] { return fi_enable(handle); }));
  if (provider.quirks.efaProtocol) {
    // efa registers and posts its receive buffers at the next read, and reports a failure only as an event.
    cq.drain();
    if (const int error = endpoint.events->takeError()) return failure(callFailed("posting its buffers", error));
  }
  endpoint.address = WEFT_TRY(addressOf(handle->fid, nic));

  const auto bound = base::SocketAddress::read(endpoint.address.bytes.data(), endpoint.address.size);
  if (bound && provider.quirks.exposedListener) endpoint.listener = ListenerGuard(*bound, likelyListener);
  if (provider.bindsRegions()) {
    endpoint.salt = std::random_device()();
    std::memcpy(&endpoint.address.bytes[endpoint.address.size], &endpoint.salt, sizeof endpoint.salt);
    endpoint.address.size += uint8_t{sizeof endpoint.salt};
  }
  return endpoint;
}

// efa numbers the messages for each address. If one side alone forgot an address and then used it again, the other
// would see a number twice, and abort the process. So where a provider may keep such state, only the gone are
// forgotten.
AddressTable addressTableFor(const ProviderInfo& provider) {
  using Expiry = AddressTable::Expiry;
  if (provider.quirks.kernelSockets) return {Expiry::WhenUnused, {}};
  return {provider.quirks.statelessAddresses ? Expiry::WhenUnused : Expiry::WhenUnusedAndGone, provider.addressGrace};
}

// Turns the first piece into its masked start and any rest, and returns how many that makes. Masks are used only on
// sockets, where the pieces leave in one system call and need no registration.
size_t splitOffMaskedStart(std::array<iovec, 2>& pieces, uint32_t mask, fabric::MaskedBytes& space) {
  const std::span whole(static_cast<std::byte*>(pieces[0].iov_base), pieces[0].iov_len);
  const std::span<std::byte> start = fabric::maskStart(whole, mask, space);
  const std::span<std::byte> rest = whole.subspan(start.size());
  pieces = {{{start.data(), start.size()}, {rest.data(), rest.size()}}};
  return rest.empty() ? 1 : 2;
}

class RdmEndpoint final : public SingleEndpoint, private OpOwner {
 public:
  RdmEndpoint(CompletionQueue& cq, const ProviderInfo& provider, BoundRegions& boundRegions, size_t nic,
              EndpointFids fids)
      : cq_(cq),
        provider_(provider),
        boundRegions_(boundRegions),
        nic_(nic),
        // EfaEndpoint must see how each send ends.
        injectsBelow_(provider.quirks.efaProtocol ? 0 : provider.nics[nic].info->tx_attr->inject_size + 1),
        fids_(std::move(fids)),
        addresses_(addressTableFor(provider)) {
    if (provider.quirks.kernelSockets) descriptors_.emplace();
    if (provider.quirks.efaProtocol && EfaRelease::of(provider.info()).insertsAddressesItself()) {
      hiddenAddresses_.emplace(fids_.av.get(), fids_.address, addresses_);
    }
  }

  ~RdmEndpoint() override {
    if (fids_.handle) RdmEndpoint::releaseHandle().reset();
    cq_.cancelPending(*this);
    if (immediateReceives_) cq_.setImmediateReceives(nullptr);
  }

  [[nodiscard]] Fid<fid_ep> releaseHandle() override {
    if (fids_.listener) {
      // Finish half-accepted connections first; see ListenerGuard. One poll serves 128 ready sockets, round robin, so
      // this many polls reach them even among a thousand busy ones.
      constexpr int kPolls = 8;
      fids_.listener.stopAccepting();
      for (int poll = 0; poll < kPolls; ++poll) cq_.drain();
    }
    // Read all completions before closing, or rxm uses a connection that it has freed.
    cq_.catchUp();
    boundRegions_.detach(nic_, fids_.handle.get());
    if (immediateReceives_) immediateReceives_->stop();
    return std::move(fids_.handle);
  }

  [[nodiscard]] const fabric::Address& address() const override { return fids_.address; }
  [[nodiscard]] fid_ep* handle() const override { return fids_.handle.get(); }

  void forgetPeers() noexcept override try {
    if (hiddenAddresses_ && !hiddenAddresses_->findAll()) return;
    for (fi_addr_t entry : addresses_.newestFirst()) fi_av_remove(fids_.av.get(), &entry, 1, 0);
  } catch (const std::bad_alloc&) {
    // It closes with them.
  }

  Result<PeerAddr> insertAddress(const fabric::Address& remote) override {
    fabric::Address local = WEFT_TRY(localize(remote, address(), provider_.nics[nic_]));
    uint32_t salt = 0;
    if (provider_.bindsRegions()) {
      local.size -= uint8_t{sizeof salt};
      std::memcpy(&salt, &remote.bytes[local.size], sizeof salt);
      std::fill(local.bytes.begin() + local.size, local.bytes.end(), std::byte{});
    }
    return PeerAddr{salt} << 32 | WEFT_TRY(insert(local));
  }

  void removeAddress(PeerAddr peer) override {
    addresses_.release(entryOf(peer), AddressTable::Clock::now());
    freeExpiredAddresses();
  }
  void markGone(PeerAddr peer) override { addresses_.markGone(entryOf(peer)); }

  Result<void> enableWrites() override {
    fid_ep* handle = fids_.handle.get();
    if (provider_.bindsRegions()) return boundRegions_.attach(nic_, cq_.domain(), handle, fids_.salt);
    if (!provider_.quirks.efaDirect) return {};
    immediateReceives_ = std::make_unique<ImmediateReceives>();
    cq_.setImmediateReceives(immediateReceives_.get());
    return immediateReceives_->open(cq_.domain(), handle, provider_.info().rx_attr->size);
  }

  PostResult send(PeerAddr to, const Buffer& message, Operation& operation) override {
    fid_ep* handle = fids_.handle.get();
    if (message.bytes < injectsBelow_) {
      errno = 0;
      const ssize_t code = fi_inject(handle, message.data, message.bytes, entryOf(to));
      return code == 0 ? PostResult::Finished : cq_.postFailed(code);
    }
    return postTo(to, operation, [&](OpContext* context) {
      return fi_send(handle, message.data, message.bytes, descriptorOf(message), entryOf(to), context);
    });
  }

  PostResult receive(const Buffer& space, Operation& operation) override {
    return cq_.postReceive(*this, operation, space.bytes, [&](OpContext* context) {
      return fi_recv(fids_.handle.get(), space.data, space.bytes, descriptorOf(space), FI_ADDR_UNSPEC, context);
    });
  }

  PostResult write(PeerAddr to, const Buffer& source, const fabric::WriteTarget& target,
                   Operation& operation) override {
    return postTo(to, operation, [&](OpContext* context) {
      std::array<iovec, 2> local{{{source.data, source.bytes}}};
      const size_t pieces = target.mask == 0 ? 1 : splitOffMaskedStart(local, target.mask, context->maskedStart);
      const fi_rma_iov remote{target.address, source.bytes, target.key ^ saltOf(to)};
      std::array<void*, 2> descriptors{descriptorOf(source)};
      const uint64_t immediate = provider_.traits.hasImmediateData ? FI_REMOTE_CQ_DATA : 0;
      const uint64_t data = immediate != 0 ? cqData(source, target.immediate) : 0;
      const fi_msg_rma message{local.data(), descriptors.data(), pieces, entryOf(to), &remote, 1, context, data};
      return fi_writemsg(fids_.handle.get(), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE | immediate);
    });
  }

  PostResult read(PeerAddr from, const Buffer& space, const fabric::ReadSource& source, Operation& operation) override {
    return postTo(from, operation, [&](OpContext* context) {
      return fi_read(fids_.handle.get(), space.data, space.bytes, descriptorOf(space), entryOf(from), source.address,
                     source.key ^ saltOf(from), context);
    });
  }

  PostResult sendTagged(PeerAddr to, const Buffer& message, uint64_t tag, Operation& operation) override {
    return postTo(to, operation, [&](OpContext* context) {
      const iovec local{message.data, message.bytes};
      void* descriptor = descriptorOf(message);
      const uint64_t data = provider_.traits.needsChecksums ? cqData(message, static_cast<uint32_t>(tag)) : 0;
      const fi_msg_tagged tagged{&local, &descriptor, 1, entryOf(to), tag ^ saltOf(to), 0, context, data};
      const uint64_t delivery = needsDeliveryComplete(entryOf(to), message.bytes) ? FI_DELIVERY_COMPLETE : 0;
      const uint64_t checksum = provider_.traits.needsChecksums ? FI_REMOTE_CQ_DATA : 0;
      const ssize_t code = fi_tsendmsg(fids_.handle.get(), &tagged, FI_COMPLETION | delivery | checksum);
      if (code == 0 && provider_.quirks.efaProtocol && mayLackHandshake(entryOf(to))) ++taggedSends_[entryOf(to)];
      return code;
    });
  }

  PostResult receiveTagged(const Buffer& space, uint64_t tag, Operation& operation) override {
    return cq_.postReceive(*this, operation, space.bytes, [&](OpContext* context) {
      return fi_trecv(fids_.handle.get(), space.data, space.bytes, descriptorOf(space), FI_ADDR_UNSPEC,
                      tag ^ fids_.salt, 0, context);
    });
  }

 private:
  [[nodiscard]] bool mayLackHandshake(fi_addr_t peer) const {
    return taggedSends_[peer] <= EfaRelease::kSendsBeforeHandshake;
  }

  // On efa the flag keeps the first part of a long message from leaving before the receiver has asked for it, and makes
  // a short one wait for an answer. But until a peer's handshake has come, efa would copy even long messages through
  // its packets, all of them side by side. Before 2.6, the flag makes it wait, and then have them read.
  [[nodiscard]] bool needsDeliveryComplete(fi_addr_t peer, size_t bytes) const {
    if (!provider_.quirks.efaProtocol || mayLackHandshake(peer)) return true;
    return bytes > EfaRelease::kOnePacketBytes && EfaRelease::of(provider_.info()).mishandlesLongMessages();
  }

  Result<fi_addr_t> insert(const fabric::Address& address) {
    if (const std::optional<uint64_t> known = addresses_.acquire(address)) return *known;
    freeExpiredAddresses();
    alignas(sockaddr_storage) const auto bytes = address.bytes;
    fi_addr_t entry = FI_ADDR_NOTAVAIL;
    const int inserted = fi_av_insert(fids_.av.get(), bytes.data(), 1, &entry, 0, nullptr);
    if (inserted < 0) return failure(callFailed("fi_av_insert", inserted));
    if (inserted == 0) return failure(Status::RemoteError, "libfabric does not accept the peer's address");
    if (provider_.quirks.efaProtocol) {
      if (entry >= taggedSends_.size()) taggedSends_.resize(entry + 1);
      taggedSends_[entry] = 0;
    }
    if (hiddenAddresses_) hiddenAddresses_->findBelow(entry);
    // It may have been among the hidden ones.
    if (!addresses_.acquire(address)) addresses_.add(address, entry);
    return entry;
  }

  // Runs whenever addresses come or go, which is enough to keep them from piling up.
  void freeExpiredAddresses() {
    const bool newestFirst = provider_.quirks.efaProtocol && EfaRelease::of(provider_.info()).removesWrongAddress();
    const auto mustWait = [&](fi_addr_t entry) {
      return newestFirst && addresses_.hasSuccessor(entry, EfaRelease::kQueuePairBytes);
    };
    const auto tryFree = [&](fi_addr_t entry) {
      if (mustWait(entry)) return false;
      // A socket's connection outlives its address. A NIC needs the address until its posts have completed.
      if (!provider_.quirks.kernelSockets && cq_.hasPostTo(*this, entry)) return false;
      if (hiddenAddresses_) {
        if (!hiddenAddresses_->findAll() || mustWait(entry)) return false;
        hiddenAddresses_->noteRemoved(entry);
      }
      fi_av_remove(fids_.av.get(), &entry, 1, 0);
      if (provider_.quirks.efaProtocol) cq_.cancelPostsFor(entry);  // or its failed ones would name the next peer
      return true;
    };
    while (addresses_.sweep(AddressTable::Clock::now(), tryFree) && newestFirst) {
    }
  }

  template <class Submit>
  PostResult postTo(PeerAddr peer, Operation& operation, Submit submit) {
    return cq_.post(*this, operation, [&](OpContext* context) {
      context->peer = entryOf(peer);
      return submit(context);
    });
  }

  // A PeerAddr has the fi_addr_t in its low half, and the peer's salt in its high half.
  static fi_addr_t entryOf(PeerAddr peer) { return peer & UINT32_MAX; }
  static uint64_t saltOf(PeerAddr peer) { return peer >> 32; }

  // Remote CQ data has `value` in its low half, and any checksum in its high half. The checksum is not kept for the
  // retry of a Busy post, since by then the same buffer may hold another message.
  [[nodiscard]] uint64_t cqData(const Buffer& source, uint32_t value) const {
    if (!provider_.traits.needsChecksums) return value;
    return uint64_t{base::crc32c({source.data, source.bytes}, value)} << 32 | value;
  }

  [[nodiscard]] void* descriptorOf(const Buffer& buffer) const {
    // With FI_MR_ENDPOINT (cxi), the provider finds out for itself whether a local buffer is GPU memory.
    const bool wanted =
        provider_.traits.needsLocalRegion || (provider_.traits.takesGpuMemory && !provider_.bindsRegions());
    return wanted ? Region::descriptorOf(buffer, nic_) : nullptr;
  }

  CompletionQueue& cq_;
  const ProviderInfo& provider_;
  BoundRegions& boundRegions_;
  size_t nic_;
  size_t injectsBelow_;
  std::vector<uint8_t> taggedSends_;  // on efa, by fi_addr_t; counted until the handshake must have come
  std::unique_ptr<ImmediateReceives> immediateReceives_;
  EndpointFids fids_;
  std::optional<DescriptorSupply::Claim> descriptors_;
  AddressTable addresses_;  // providers differ on inserting an address twice, so each is inserted once
  std::optional<EfaHiddenAddresses> hiddenAddresses_;
};

}  // namespace

Result<std::unique_ptr<SingleEndpoint>> openRdmEndpoint(CompletionQueue& cq, const ProviderInfo& provider,
                                                        BoundRegions& boundRegions, size_t nic,
                                                        std::span<const fabric::Address> retired, QueueSizes sizes) {
  EndpointFids fids =
      WEFT_TRY(openAvoiding(retired, [&] { return openFids(cq, provider, provider.nics[nic], sizes); }));
  return std::make_unique<RdmEndpoint>(cq, provider, boundRegions, nic, std::move(fids));
}

}  // namespace weft::ofi
