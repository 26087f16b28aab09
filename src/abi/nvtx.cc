#include "abi/nvtx.h"

#include "config.h"

#ifdef WEFT_HAVE_NVTX

#include <nvtx3/nvToolsExt.h>

#include <map>
#include <mutex>

namespace weft::abi::nvtx {
namespace {

struct Range {
  nvtxRangeId_t id;
  const void* comm;
};

struct Timeline {
  nvtxDomainHandle_t domain = nvtxDomainCreateA("Weft");  // null without a tool
  std::mutex mutex;
  // Another thread can be given a finished request's address before its range has ended. The older range comes first.
  std::multimap<const void*, Range> open;
};

Timeline& timeline() {
  static auto* const instance = new Timeline;  // NCCL's threads may outlive main
  return *instance;
}

}  // namespace

void lookForTool() { toolAttached = timeline().domain != nullptr; }

void begin(const char* name, uint64_t bytes, const void* comm, const void* request) {
  if (request == nullptr) return;
  nvtxEventAttributes_t event{};
  event.version = NVTX_VERSION;
  event.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  event.messageType = NVTX_MESSAGE_TYPE_ASCII;
  event.message.ascii = name;
  event.payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64;
  event.payload.ullValue = bytes;
  auto& [domain, mutex, open] = timeline();
  const std::scoped_lock lock(mutex);
  open.emplace(request, Range{nvtxDomainRangeStartEx(domain, &event), comm});
}

void end(const void* request) {
  auto& [domain, mutex, open] = timeline();
  const std::scoped_lock lock(mutex);
  const auto oldest = open.lower_bound(request);
  if (oldest == open.end() || oldest->first != request) return;
  nvtxDomainRangeEnd(domain, oldest->second.id);
  open.erase(oldest);
}

void endAllOf(const void* comm) {
  Timeline& shared = timeline();
  const std::scoped_lock lock(shared.mutex);
  std::erase_if(shared.open, [&](const auto& entry) {
    if (entry.second.comm == comm) nvtxDomainRangeEnd(shared.domain, entry.second.id);
    return entry.second.comm == comm;
  });
}

}  // namespace weft::abi::nvtx

#else

namespace weft::abi::nvtx {

void lookForTool() {}
void begin(const char* /*name*/, uint64_t /*bytes*/, const void* /*comm*/, const void* /*request*/) {}
void end(const void* /*request*/) {}
void endAllOf(const void* /*comm*/) {}

}  // namespace weft::abi::nvtx

#endif
