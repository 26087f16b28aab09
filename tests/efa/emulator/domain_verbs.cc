// Protection domains, and the memory regions and address handles in them.
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "efa/emulator/settings.h"
#include "efa/emulator/verbs.h"

#undef ibv_reg_mr

namespace weft::efa {
namespace {

constexpr uint32_t kKeys = 1 << 24;

// Of this process, under the FabricLock.
size_t pinned = 0;
size_t peakPinned = 0;

ProtectionDomain& domainOf(const ibv_pd* pd) { return nicOf(pd->context).domains[pd->handle]; }

std::span<std::byte> pagesOf(void* address, size_t length) {
  const auto pageBytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t before = reinterpret_cast<uintptr_t>(address) % pageBytes;
  return {static_cast<std::byte*>(address) - before, (before + length + pageBytes - 1) / pageBytes * pageBytes};
}

int checkAccess(unsigned access) {
  const unsigned remoteWrite = settings().model.hasWrites ? IBV_ACCESS_REMOTE_WRITE : 0;
  const unsigned remoteRead = settings().model.hasReads ? IBV_ACCESS_REMOTE_READ : 0;
  if ((access & IBV_ACCESS_REMOTE_WRITE) != 0 && (access & IBV_ACCESS_LOCAL_WRITE) == 0) return EINVAL;
  return (access & ~(IBV_ACCESS_LOCAL_WRITE | remoteRead | remoteWrite)) != 0 ? EOPNOTSUPP : 0;
}

// Returns 0 if there is none.
uint32_t takeRegion(Nic& nic) {
  if (nic.firstFreeRegion != 0) return std::exchange(nic.firstFreeRegion, nic.regions[nic.firstFreeRegion].nextFree);
  return nic.regionsEverUsed + 1 < kMaxRegions ? ++nic.regionsEverUsed : 0;
}

void freeRegion(Nic& nic, uint32_t index) {
  Region& region = nic.regions[index];
  --nic.domains[region.domain].regions;
  region.key = 0;
  region.nextFree = std::exchange(nic.firstFreeRegion, index);
}

}  // namespace

size_t peakPinnedBytes() {
  const FabricLock lock;
  return peakPinned;
}

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

WEFT_EFA_EXPORT ibv_pd* ibv_alloc_pd(ibv_context* context) {
  const FabricLock lock;
  Nic& nic = nicOf(context);
  const std::optional index = findFree(nic.domains);
  if (!index) return failWith(ENOMEM);
  ProtectionDomain& domain = nic.domains[*index];
  for (uint32_t left = 1; domain.regions > 0 && left <= nic.regionsEverUsed; ++left) {
    if (nic.regions[left].key != 0 && nic.regions[left].domain == *index) freeRegion(nic, left);
  }
  domain = {getpid(), 0, {}};
  return new ibv_pd{context, *index};
}

WEFT_EFA_EXPORT int ibv_dealloc_pd(ibv_pd* pd) {
  if (isInherited(domainOf(pd))) return 0;
  const FabricLock lock;
  const auto isInDomain = [&](const ReceiveQueue& queue) { return !isInherited(queue) && queue.domain == pd->handle; };
  if (domainOf(pd).regions > 0 || std::ranges::any_of(nicOf(pd->context).receiveQueues, isInDomain)) return EBUSY;
  domainOf(pd).owner = 0;
  delete pd;
  return 0;
}

WEFT_EFA_EXPORT ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* address, size_t length, uint64_t, unsigned access) {
  access &= ~static_cast<unsigned>(IBV_ACCESS_OPTIONAL_RANGE);
  if (const int error = checkAccess(access)) return failWith(error);
  if (length == 0) return failWith(EINVAL);
  const std::span pages = pagesOf(address, length);
  if (msync(pages.data(), pages.size(), MS_ASYNC) != 0) return failWith(EFAULT);  // not all of it is mapped

  const FabricLock lock;
  if (settings().lockableBytes != 0 && pinned + pages.size() > settings().lockableBytes) return failWith(ENOMEM);
  Nic& nic = nicOf(pd->context);
  const uint32_t index = takeRegion(nic);
  if (index == 0) return failWith(ENOMEM);
  Region& region = nic.regions[index];
  const uint32_t key = (index + region.uses * kMaxRegions) % kKeys;
  region = {key, pd->handle, access, reinterpret_cast<uintptr_t>(address), length, region.uses + 1, 0};
  ++domainOf(pd).regions;
  pinned += pages.size();
  peakPinned = std::max(peakPinned, pinned);
  return new ibv_mr{pd->context, pd, address, length, index, key, key};
}

WEFT_EFA_EXPORT ibv_mr* ibv_reg_mr(ibv_pd* pd, void* address, size_t length, int access) {
  return ibv_reg_mr_iova2(pd, address, length, 0, static_cast<unsigned>(access));
}

WEFT_EFA_EXPORT ibv_mr* ibv_reg_dmabuf_mr(ibv_pd*, uint64_t, size_t, uint64_t, int, int) {
  return failWith(EOPNOTSUPP);
}

WEFT_EFA_EXPORT int efadv_query_mr(ibv_mr*, void* out, uint32_t size) {
  std::memset(out, 0, size);
  return 0;
}

WEFT_EFA_EXPORT int ibv_dereg_mr(ibv_mr* mr) {
  if (isInherited(domainOf(mr->pd))) return 0;
  const FabricLock lock;
  freeRegion(nicOf(mr->context), mr->handle);
  pinned -= pagesOf(mr->addr, mr->length).size();
  delete mr;
  return 0;
}

WEFT_EFA_EXPORT ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attributes) {
  const FabricLock lock;
  const Nic* peer = fabric().findNic(std::bit_cast<Gid>(attributes->grh.dgid));
  if (peer == nullptr) return failWith(EINVAL);
  ++domainOf(pd).addressHandles[peer->index];
  return new AddressHandle{{pd->context, pd, 0}, peer->index};
}

WEFT_EFA_EXPORT int efadv_query_ah(ibv_ah* ah, void* out, uint32_t size) {
  dv::copyOut(dv::AddressHandleAttributes{.number = static_cast<AddressHandle*>(ah)->number}, out, size);
  return 0;
}

WEFT_EFA_EXPORT int ibv_destroy_ah(ibv_ah* ah) {
  if (isInherited(domainOf(ah->pd))) return 0;
  const FabricLock lock;
  auto* handle = static_cast<AddressHandle*>(ah);
  --domainOf(ah->pd).addressHandles[handle->number];
  delete handle;
  return 0;
}

// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace weft::efa
