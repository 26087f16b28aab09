// Attaches through NVTX as a profiler does, and appends a line for each event to the file that NVTX_TOOL_LOG names.
#define NVTX_NO_IMPL
#include <fcntl.h>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

namespace {

int eventLog() {
  static const int descriptor = [] {
    const char* path = std::getenv("NVTX_TOOL_LOG");
    return path == nullptr ? STDERR_FILENO : open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  }();
  return descriptor;
}

nvtxDomainHandle_t createDomain(const char* name) {
  return reinterpret_cast<nvtxDomainHandle_t>(const_cast<char*>(name));
}

nvtxRangeId_t startRange(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* event) {
  static std::atomic<nvtxRangeId_t> started{0};
  const nvtxRangeId_t id = ++started;
  dprintf(eventLog(), "start %d:%" PRIu64 " %s %s %" PRIu64 "\n", getpid(), id, reinterpret_cast<const char*>(domain),
          event->message.ascii, event->payload.ullValue);
  return id;
}

void endRange(nvtxDomainHandle_t /*domain*/, nvtxRangeId_t id) {
  dprintf(eventLog(), "end %d:%" PRIu64 "\n", getpid(), id);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): NVTX's name
extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t exportTable) {
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(exportTable(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size) == 0) return 0;
  *table[NVTX_CBID_CORE2_DomainCreateA] = reinterpret_cast<NvtxFunctionPointer>(createDomain);
  *table[NVTX_CBID_CORE2_DomainRangeStartEx] = reinterpret_cast<NvtxFunctionPointer>(startRange);
  *table[NVTX_CBID_CORE2_DomainRangeEnd] = reinterpret_cast<NvtxFunctionPointer>(endRange);
  return 1;
}
