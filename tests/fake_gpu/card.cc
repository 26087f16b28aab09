#include "fake_gpu/card.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weft::fake_gpu {
namespace {

constexpr size_t kMemoryBytes = size_t{1} << 30;
constexpr size_t kPageBytes = size_t{64} * 1024;
constexpr int kCaptureRelaxed = 2;

struct Unflushed {
  const std::byte* address;
  size_t bytes;
  void* stream;
};

// Addresses are never used twice.
struct Card {
  Card() {
    if (file < 0 || ftruncate(file, kMemoryBytes) != 0) die("cannot make its memory");
    void* hidden = mmap(nullptr, kMemoryBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    void* shown = mmap(nullptr, kMemoryBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (hidden == MAP_FAILED || shown == MAP_FAILED) die("cannot map its memory");
    addresses = static_cast<std::byte*>(hidden);
    contents = static_cast<std::byte*>(shown);
  }

  int file = memfd_create("fake-gpu", MFD_CLOEXEC);
  std::byte* addresses = nullptr;
  std::byte* contents = nullptr;
  std::recursive_mutex mutex;
  size_t used = 0;
  size_t streams = 0;
  bool programPicksGpu = false;  // so it also allocates through the vendor's interface, and captures no graph
  std::map<const std::byte*, Allocation> allocations;  // by their end
  std::vector<Unflushed> unflushed;
};

Card& card() {
  static Card& kept = *new Card;
  return kept;
}

thread_local int captureMode = 0;

void forgetUnflushed(const std::byte* begin, const std::byte* end) {
  std::vector<Unflushed> rest;
  for (const Unflushed& write : card().unflushed) {
    const auto keep = [&](const std::byte* from, const std::byte* to) {
      if (from < to) rest.push_back({from, static_cast<size_t>(to - from), write.stream});
    };
    keep(write.address, std::min(write.address + write.bytes, begin));
    keep(std::max(write.address, end), write.address + write.bytes);
  }
  card().unflushed = std::move(rest);
}

std::byte* allocate(size_t bytes, int gpu, bool managed) {
  const std::scoped_lock lock(card().mutex);
  std::byte* address = card().addresses + card().used;
  card().used += (bytes / kPageBytes + 2) * kPageBytes;
  if (card().used > kMemoryBytes) die("out of memory");
  card().allocations[address + bytes] = {address, bytes, gpu, managed};
  return address;
}

void release(std::byte* address) {
  const std::scoped_lock lock(card().mutex);
  card().allocations.erase(address + allocationAt(address).bytes);
}

std::byte* view(const std::byte* address) { return card().contents + (address - card().addresses); }

bool isFlushed(const std::byte* address, size_t bytes) {
  const std::scoped_lock lock(card().mutex);
  return std::none_of(card().unflushed.begin(), card().unflushed.end(), [&](const Unflushed& write) {
    return write.address < address + bytes && address < write.address + write.bytes;
  });
}

int exportDmaBuf(const std::byte* address, uint64_t* offset) {
  *offset = static_cast<uint64_t>(address - card().addresses);
  return fcntl(card().file, F_DUPFD_CLOEXEC, 0);
}

std::byte* checkCopy(const void* address, size_t bytes, void* stream) {
  if (stream == nullptr) die("a copy on the default stream would wait for running kernels");
  return contentsAt(address, bytes);
}

std::vector<std::string> pciAddresses() {
  const char* list = std::getenv("FAKE_GPUS");
  std::vector<std::string> addresses;
  for (std::string_view rest = list != nullptr ? list : "0000:3B:00.0"; !rest.empty();) {
    addresses.emplace_back(rest.substr(0, rest.find(' ')));
    rest.remove_prefix(std::min(addresses.back().size() + 1, rest.size()));
  }
  return addresses;
}

bool hasFault(std::string_view name) {
  const char* fault = std::getenv("FAKE_GPU_FAULT");
  return fault != nullptr && fault == name;
}

}  // namespace

Controls& controls() {
  static Controls kept{
      .allocate = allocate, .free = release, .view = view, .isFlushed = isFlushed, .exportDmaBuf = exportDmaBuf};
  return kept;
}

Allocation allocationAt(const void* address) {
  const std::scoped_lock lock(card().mutex);
  const auto* byte = static_cast<const std::byte*>(address);
  const auto found = card().allocations.upper_bound(byte);
  return found != card().allocations.end() && found->second.address <= byte ? found->second : Allocation{};
}

std::byte* allocateForCaller(size_t bytes) {
  const std::scoped_lock lock(card().mutex);
  // The first is the plugin's, for its trial.
  const bool byProgram = card().programPicksGpu && controls().allocations > 0;
  if (!byProgram && !captureIsRelaxed()) die("an allocation would ruin a graph under capture");
  ++controls().allocations;
  std::byte* address = allocate(bytes, currentGpu(), false);
  if (byProgram) card().allocations[address + bytes].program = std::this_thread::get_id();
  return address;
}

int gpuCount() { return static_cast<int>(pciAddresses().size()); }

void writePciAddress(char* text, int size, int gpu) {
  card().programPicksGpu = true;
  std::snprintf(text, static_cast<size_t>(size), "%s", pciAddresses().at(static_cast<size_t>(gpu)).c_str());
}

int& currentGpu() {
  thread_local int gpu = 0;
  return gpu;
}

void exchangeCaptureMode(int* mode) { std::swap(*mode, captureMode); }

bool captureIsRelaxed() { return captureMode == kCaptureRelaxed; }

std::byte* contentsAt(const void* address, size_t bytes) {
  const auto* first = static_cast<const std::byte*>(address);
  const Allocation allocation = allocationAt(first);
  if (allocation.address == nullptr || first + bytes > allocation.address + allocation.bytes) {
    die("a copy touches memory that is not allocated");
  }
  return view(first);
}

void* makeStream() {
  const std::scoped_lock lock(card().mutex);
  return card().addresses + ++card().streams;
}

void copyIn(void* address, const void* from, size_t bytes, void* stream) {
  const std::scoped_lock lock(card().mutex);
  std::byte* const contents = checkCopy(address, bytes, stream);
  const std::thread::id program = allocationAt(address).program;
  const bool byProgram = program == std::this_thread::get_id();
  const bool byNic = program != std::thread::id() && !byProgram;
  // If the same bytes land twice, the GPU sees them once the later landing is flushed.
  const auto* const begin = static_cast<const std::byte*>(address);
  if (!byProgram && bytes > 0 && std::memcmp(contents, from, bytes) == 0) forgetUnflushed(begin, begin + bytes);
  if (!byNic || !hasFault("drop")) std::memcpy(contents, from, bytes);
  if (byNic && bytes > 0 && hasFault("flip")) contents[bytes / 2] ^= std::byte{1};
  if (byProgram) return;
  card().unflushed.push_back({begin, bytes, stream});
}

void copyOut(void* to, const void* address, size_t bytes, void* stream) {
  const std::scoped_lock lock(card().mutex);
  std::memcpy(to, checkCopy(address, bytes, stream), bytes);
  const bool byProgram = allocationAt(address).program == std::this_thread::get_id();
  if (byProgram && !isFlushed(static_cast<const std::byte*>(address), bytes)) die("a program reads before a flush");
  const int gpu = allocationAt(address).gpu;
  std::erase_if(card().unflushed, [&](const Unflushed& write) {
    return write.stream == stream && allocationAt(write.address).gpu == gpu;
  });
}

void flushAll() {
  const std::scoped_lock lock(card().mutex);
  ++controls().flushes;
  card().unflushed.clear();
}

void die(const char* why) {
  std::fprintf(stderr, "fake GPU: %s\n", why);
  std::abort();
}

WEFT_FAKE_ENTRY Controls* fakeGpu() { return &controls(); }

}  // namespace weft::fake_gpu
