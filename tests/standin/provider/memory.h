// Registrations, and the only two functions that touch a caller's buffer.
#pragma once

#include <rdma/fi_domain.h>

#include <cstddef>
#include <cstdint>

namespace weft::standin {

struct Domain;
struct Endpoint;
class GpuEngine;

struct Registration : fid_mr {
  Domain* domain = nullptr;
  std::byte* start = nullptr;
  size_t bytes = 0;        // as the caller asked
  size_t mappedBytes = 0;  // fewer only through a provider's bug. RMA is cut short there, without an error
  uint64_t rights = 0;
  fi_hmem_iface iface = FI_HMEM_SYSTEM;
  uint64_t remoteKey = 0;  // the caller learns it only once `enabled`
  Endpoint* endpoint = nullptr;
  bool enabled = false;
  size_t posts = 0;  // pending ones with its descriptor

  [[nodiscard]] bool isRemote() const { return (rights & (FI_REMOTE_WRITE | FI_REMOTE_READ)) != 0; }
  [[nodiscard]] bool covers(uint64_t offset, size_t length) const {
    return offset <= bytes && length <= bytes - offset;
  }
};

// A caller's bytes. The registration is null if the post had no descriptor.
struct Place {
  std::byte* data = nullptr;
  size_t bytes = 0;
  Registration* registration = nullptr;
  GpuEngine* gpu = nullptr;  // null for host memory
};

// These run on the NIC's thread, under the domain's lock, for at most a packet. Only an inject fetches in its caller.
void fetch(const Place& source, size_t offset, std::byte* to, size_t bytes);
// Unless `ordered`, the bytes land back to front, with a word torn.
void land(const Place& target, size_t offset, const std::byte* from, size_t bytes, bool ordered);

// Checks a post's descriptor, which must give `right` over the bytes.
Place describe(const Endpoint& endpoint, const void* data, size_t bytes, void* descriptor, uint64_t right);
// Finds out whether the bytes are on a GPU, and checks that the endpoint may touch them there.
Place reach(const Endpoint& endpoint, Place place);

fi_ops_mr* registrationCalls();

}  // namespace weft::standin
