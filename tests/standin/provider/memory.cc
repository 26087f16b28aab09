#include "standin/provider/memory.h"

#include <fcntl.h>
#include <rdma/fi_errno.h>

#include <cstring>

#include "standin/provider/cxi_release.h"
#include "standin/provider/domain.h"
#include "standin/provider/endpoint.h"

namespace weft::standin {
namespace {

int closeRegistration(fid* handle) {
  auto& registration = as<Registration>(handle);
  Domain& domain = *registration.domain;
  const Call call(domain);
  demand(registration.posts == 0, "descriptors", "a registration is closed under a pending post");
  if (registration.endpoint != nullptr) --registration.endpoint->boundRegistrations;
  if (registration.isRemote()) domain.byKey.erase(registration.remoteKey);
  domain.registrations.erase(&registration);
  --domain.children;
  delete &registration;
  return 0;
}

int bindRegistration(fid* handle, fid* target, uint64_t /*flags*/) {
  auto& registration = as<Registration>(handle);
  const Call call(*registration.domain);
  demand(registration.domain->has(FI_MR_ENDPOINT) && target->fclass == FI_CLASS_EP, "bound registrations",
         "this cannot be bound");
  auto& endpoint = as<Endpoint>(target);
  demand(&endpoint.domain == registration.domain && endpoint.enabled && registration.endpoint == nullptr,
         "bound registrations", "a registration is bound once, to an enabled endpoint of its domain");
  registration.endpoint = &endpoint;
  ++endpoint.boundRegistrations;
  return 0;
}

void enable(Registration& registration) {
  registration.enabled = true;
  registration.key = registration.remoteKey;
}

int controlRegistration(fid* handle, int command, void* /*argument*/) {
  auto& registration = as<Registration>(handle);
  const Call call(*registration.domain);
  demand(command == FI_ENABLE && registration.endpoint != nullptr, "bound registrations", "enabled before it is bound");
  enable(registration);
  return 0;
}

uint64_t pickKey(Domain& domain) {
  uint64_t key = 0;
  while (key == 0 || !domain.keysEverPicked.insert(key).second) key = domain.random() & UINT32_MAX;
  return key;
}

iovec rangeOf(const fi_mr_attr& attributes, uint64_t flags) {
#ifdef FI_MR_DMABUF
  if (flags == FI_MR_DMABUF) {
    const fi_mr_dmabuf& dmaBuf = *attributes.dmabuf;
    demand(fcntl(dmaBuf.fd, F_GETFD) >= 0, "registrations", "the descriptor of a dma-buf is closed");
    return {static_cast<std::byte*>(dmaBuf.base_addr) + dmaBuf.offset, dmaBuf.len};
  }
#endif
  demand(flags == 0, "registrations", "a flag that is not offered");
  return *attributes.mr_iov;
}

// Returns libfabric's error, or corrects `bytes` to what the NIC will reach.
int mapGpuMemory(const Domain& domain, const fi_mr_attr& attributes, uint64_t flags, size_t& bytes) {
  const auto lacks = [&](const char* feature) { return machineLacks(feature, domain.adapter); };
  const bool asDmaBuf = flags != 0;
  if (domain.personality.isEfa()) {
    if (lacks(asDmaBuf ? "dma-buf" : "peermem")) return asDmaBuf ? -FI_EOPNOTSUPP : -FI_EFAULT;
  } else if (asDmaBuf && !cxiRelease().decodesDmaBufs) {
    // The descriptor passes for the address, and the offset for the length. Only an empty range is not looked up.
    iovec misread{};
    std::memcpy(&misread, attributes.mr_iov, sizeof misread);
    bytes = misread.iov_len;
    return bytes == 0 ? 0 : -FI_EFAULT;
  } else if (lacks("dma-buf") && lacks("peermem")) {
    return -FI_EFAULT;  // cxi goes by the address either way, and makes its own dma-buf if it can
  }
  if (lacks(asDmaBuf ? "dma-buf-end" : "address-end")) bytes /= 2;
  return 0;
}

int registerWithAttributes(fid* owner, const fi_mr_attr* attributes, uint64_t flags, fid_mr** made) {
  static fi_ops calls = objectCalls(closeRegistration, bindRegistration, controlRegistration);
  auto& domain = as<Domain>(owner);
  const Call call(domain);
  demand(attributes->iov_count == 1 && attributes->offset == 0, "registrations", "only one range can be registered");
  const iovec range = rangeOf(*attributes, flags);
  demand(range.iov_len > 0, "registrations", "an empty range");
  const bool onGpu = isOnGpu(range.iov_base);
  demand(attributes->iface == (onGpu ? gpuInterface() : FI_HMEM_SYSTEM), "GPU memory",
         "the interface is the wrong one");
  demand(!onGpu || domain.gpuEngine != nullptr, "GPU memory", "FI_HMEM was not asked for");
  size_t mappedBytes = range.iov_len;
  if (const int error = onGpu ? mapGpuMemory(domain, *attributes, flags, mappedBytes) : 0) return error;

  Registration fresh{};
  fresh.fid = {FI_CLASS_MR, attributes->context, &calls};
  fresh.key = FI_KEY_NOTAVAIL;
  fresh.domain = &domain;
  fresh.start = static_cast<std::byte*>(range.iov_base);
  fresh.bytes = range.iov_len;
  fresh.mappedBytes = mappedBytes;
  fresh.rights = attributes->access;
  fresh.iface = attributes->iface;
  fresh.remoteKey = domain.has(FI_MR_PROV_KEY) ? pickKey(domain) : attributes->requested_key;
  if (fresh.isRemote()) {
    demand(fresh.remoteKey <= UINT32_MAX, "keys", "the requested key has more than 32 bits");
    demand(!domain.byKey.contains(fresh.remoteKey), "keys", "the requested key is in use");
  }
  if (!domain.has(FI_MR_ENDPOINT)) enable(fresh);

  auto* registration = new Registration(fresh);
  registration->mem_desc = registration;
  if (registration->isRemote()) domain.byKey[registration->remoteKey] = registration;
  domain.registrations.insert(registration);
  ++domain.children;
  *made = registration;
  return 0;
}

void put(const Place& target, size_t offset, const std::byte* from, size_t bytes) {
  if (bytes == 0) return;
  if (target.gpu != nullptr) return target.gpu->land(target.data + offset, from, bytes);
  std::memcpy(target.data + offset, from, bytes);
}

int registerRange(fid* owner, const void* data, size_t bytes, uint64_t rights, uint64_t offset, uint64_t key,
                  uint64_t flags, fid_mr** made, void* context) {
  const iovec range{const_cast<void*>(data), bytes};
  fi_mr_attr attributes{};
  attributes.mr_iov = &range;
  attributes.iov_count = 1;
  attributes.access = rights;
  attributes.offset = offset;
  attributes.requested_key = key;
  attributes.context = context;
  return registerWithAttributes(owner, &attributes, flags, made);
}

}  // namespace

void fetch(const Place& source, size_t offset, std::byte* to, size_t bytes) {
  if (bytes == 0) return;
  if (source.gpu != nullptr) return source.gpu->fetch(to, source.data + offset, bytes);
  std::memcpy(to, source.data + offset, bytes);
}

void land(const Place& target, size_t offset, const std::byte* from, size_t bytes, bool ordered) {
  if (bytes == 0) return;
  const size_t head = ordered ? 0 : (bytes / 2) | 1;
  put(target, offset + head, from + head, bytes - head);
  put(target, offset, from, head);
}

Place reach(const Endpoint& endpoint, Place place) {
  const Domain& domain = endpoint.domain;
  if (place.registration != nullptr ? place.registration->iface == FI_HMEM_SYSTEM : !isOnGpu(place.data)) return place;
  demand(domain.gpuEngine != nullptr, "GPU memory", "FI_HMEM was not asked for");
  demand(place.registration != nullptr || !domain.has(FI_MR_HMEM), "GPU memory", "a post has no descriptor");
  demand(gpuInterface() != FI_HMEM_CUDA || !endpoint.callsCuda, "GPU memory", "the endpoint may call CUDA");
  place.gpu = domain.gpuEngine.get();
  return place;
}

Place describe(const Endpoint& endpoint, const void* data, size_t bytes, void* descriptor, uint64_t right) {
  const Domain& domain = endpoint.domain;
  auto* registration = static_cast<Registration*>(descriptor);
  const Place place{static_cast<std::byte*>(const_cast<void*>(data)), bytes, registration};
  if (registration == nullptr) {
    demand(!domain.has(FI_MR_LOCAL) || bytes == 0, "descriptors", "a post has none");
    return reach(endpoint, place);
  }
  demand(domain.registrations.contains(registration), "descriptors", "this one is closed, or of another domain");
  const uint64_t offset = reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(registration->start);
  demand(registration->covers(offset, bytes), "descriptors", "the buffer is outside its registration");
  demand((registration->rights & right) != 0, "descriptors", "the registration does not allow this kind of post");
  return reach(endpoint, place);
}

fi_ops_mr* registrationCalls() {
  static fi_ops_mr calls{sizeof calls, registerRange, nullptr, registerWithAttributes};
  return &calls;
}

}  // namespace weft::standin
