#include "sim/gpus.h"

#include <sys/mman.h>

#include <cstdlib>

namespace weft::sim {
namespace {

constexpr size_t kViewBytes = size_t{1} << 30;

// Inaccessible address ranges, one for each GPU number. All hosts share them, since no address passes between hosts.
std::byte* views() {
  static void* const kMapping =
      mmap(nullptr, Gpus::kCount * kViewBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (kMapping == MAP_FAILED) std::abort();
  return static_cast<std::byte*>(kMapping);
}

size_t offsetInViews(const std::byte* address) {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(views());
}

}  // namespace

std::byte* Gpus::addressOf(std::byte* data, std::optional<int> gpu) const {
  return gpu ? views() + static_cast<size_t>(*gpu) * kViewBytes + (data - arena_.all().data) : data;
}

std::byte* Gpus::resolve(std::byte* address) const {
  return holderOf(address) ? arena_.all().data + offsetInViews(address) % kViewBytes : address;
}

std::optional<int> Gpus::holderOf(const std::byte* address) {
  const size_t view = offsetInViews(address) / kViewBytes;
  return view < kCount ? std::optional(static_cast<int>(view)) : std::nullopt;
}

// The same bytes may land twice, and then the later landing is the one that the transport must flush.
void Gpus::noteWritten(const std::byte* data, size_t nic, bool isCopy) {
  const Block* block = arena_.contains(data) ? arena_.blockAround(data, 1) : nullptr;
  if (block == nullptr || !block->gpu) return;
  ++(isCopy ? landings_.copies : landings_.direct);
  if (block->smallToGpu && !isCopy) world_.mark(Mark::SmallMessageWrittenToGpu);
  std::erase_if(invisible_, [&](const Invisible& write) { return write.data == data; });
  invisible_.push_back({data, *block->gpu, nic});
}

void Gpus::noteRead(int gpu, size_t nic) {
  std::erase_if(invisible_, [&](const Invisible& write) { return write.gpu == gpu && write.nic == nic; });
}

void Gpus::checkVisible(const Block& block) {
  for (const Invisible& write : invisible_) {
    world_.check(!block.overlaps(write.data, 1), "unflushed: what nic{} wrote to m{}", write.nic, block.name);
  }
}

Result<int> Gpus::locate(const std::byte* data) {
  if (const std::optional<int> gpu = holderOf(data)) return *gpu;
  return failure(Status::InvalidArgument, "that is not memory of a simulated GPU");
}

Result<void> Gpus::flushWrites() {
  world_.check(driverFlushes_, "a driver that cannot flush was asked to");
  invisible_.clear();
  return {};
}

}  // namespace weft::sim
