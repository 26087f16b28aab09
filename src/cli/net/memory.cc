#include "cli/net/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <system_error>

#include "base/try.h"
#include "cli/environment.h"
#include "cli/net/plugin_log.h"
#include "cli/numbers.h"

namespace weft::cli {
namespace {

bool takesDmaBufs(int pointerSupport) {
  return (pointerSupport & nccl::kPtrDmaBuf) != 0 && variable("NCCL_DMABUF_ENABLE") != "0";
}

}  // namespace

std::string obstacleToGpuMemory(int pointerSupport) {
  if ((pointerSupport & nccl::kPtrCuda) != 0 || takesDmaBufs(pointerSupport)) return {};
  if ((pointerSupport & nccl::kPtrDmaBuf) != 0) return "the device takes only dma-bufs, and NCCL_DMABUF_ENABLE is 0";
  // Weft's warning gives the cause after its first colon.
  const std::string warning = lastPluginWarning("GPUDirect is off");
  const size_t colon = warning.find(": ");
  return "the device has no GPUDirect" +
         (colon == std::string::npos ? "; `weft doctor` says why" : warning.substr(colon));
}

Result<Memory> Memory::allocate(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    const std::string reason = std::generic_category().message(errno);
    return fail(Status::SystemError, "cannot map {} for messages: {}", formatSize(size), reason);
  }
  Memory memory;
  memory.bytes = {static_cast<std::byte*>(pages), size};
  memory.mapping_ = {pages, [size](void* start) { munmap(start, size); }};
  return memory;
}

Result<Memory> Memory::allocateOn(const std::shared_ptr<Gpu>& gpu, size_t size, int pointerSupport) {
  const Result<Bytes> onGpu = gpu->allocate(size);
  if (!onGpu) {
    return fail(Status::SystemError, "cannot allocate {} on GPU {}: {}. Free some of its memory, or pass --host-memory",
                formatSize(size), gpu->pciAddress(), onGpu.error().message);
  }
  Memory memory = WEFT_TRY(allocate(onGpu->size()));
  memory.bytes = *onGpu;
  memory.onGpu = true;
  memory.gpu_ = gpu;
  WEFT_TRY(memory.upload(memory.bytes));  // it may still hold the messages of an earlier run
  if (!takesDmaBufs(pointerSupport)) return memory;
  const Result<DmaBuf> exported = gpu->exportDmaBuf(memory.bytes);
  if (!exported && (pointerSupport & nccl::kPtrCuda) == 0) return failure(exported.error());
  if (exported) {
    memory.dmaBuf = *exported;
    memory.dmaBufCloser_ = {nullptr, [descriptor = exported->descriptor](void* /*none*/) { close(descriptor); }};
  }
  return memory;
}

MemoryUse Memory::use(const std::string& reasonForHost) const {
  return gpu_ ? MemoryUse{gpu_->pciAddress(), dmaBuf.has_value()} : MemoryUse{.reason = reasonForHost};
}

Result<void> Memory::upload(Bytes part) const {
  return gpu_ ? gpu_->copyIn(part.data(), hostCopy(part)) : Result<void>();
}

Result<void> Memory::download(Bytes part) const {
  return gpu_ ? gpu_->copyOut(hostCopy(part), part.data()) : Result<void>();
}

}  // namespace weft::cli
