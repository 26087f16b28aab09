// A GPU without hardware, for the fake CUDA and HIP libraries. Its addresses fault if the CPU touches them.
//
// As on a GPU before Hopper, what a NIC has written is not visible until it is flushed. The stand-in provider gives
// each NIC a stream, so a copy into the GPU counts as unflushed until the same stream has copied something out.
//
// For a program that uses only the vendor's interface, $FAKE_GPUS lists the GPUs' PCI addresses, and $FAKE_GPU_FAULT
// is "flip" or "drop", which happens to what NICs write to its memory.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <thread>

namespace weft::fake_gpu {

// For tests. Each library exports one as `fakeGpu`.
struct Controls {
  // Settings, for before the plugin starts.
  bool hasContext = true;
  bool exportsDmaBuf = true;
  bool canFlush = true;
  int hipMajorVersion = 6;
  bool isCoherent = false;  // as on Grace
  int pciBus = 0;

  // For one-sided operations, on CUDA. These may change at any time.
  std::atomic<bool> hasRoomForAContext = true;
  std::atomic<bool> flushNeedsPushedContext = false;  // as on a thread that has no context of its own
  std::atomic<bool> defaultStreamIsBusy = false;
  std::atomic<bool> copiesAreHeld = false;  // in the plugin's own context
  std::atomic<bool> copiesFail = false;     // likewise

  std::byte* (*allocate)(size_t bytes, int gpu, bool managed);
  // Any later access to it ends the process.
  void (*free)(std::byte* address);
  // The bytes behind an address, as a kernel sees them.
  std::byte* (*view)(const std::byte* address);
  bool (*isFlushed)(const std::byte* address, size_t bytes);
  // The descriptor holds the address at `offset`.
  int (*exportDmaBuf)(const std::byte* address, uint64_t* offset);

  // What the library has been asked through the vendor's interface.
  size_t allocations = 0;
  size_t flushes = 0;
  size_t exportsOverPci = 0;
  std::atomic<int> pushedContexts = 0;  // and not popped, on any thread
  std::atomic<int> retainedAllocations = 0;
};

Controls& controls();

struct Allocation {
  std::byte* address = nullptr;  // null if there is none
  size_t bytes = 0;
  int gpu = 0;
  bool managed = false;
  std::thread::id program{};  // set for a program's own memory, which the threads of NICs write to
};

Allocation allocationAt(const void* address);
// As the vendor's interface does it. A graph may be under capture in some other thread.
std::byte* allocateForCaller(size_t bytes);
int gpuCount();
void writePciAddress(char* text, int size, int gpu);
int& currentGpu();  // of the calling thread
void exchangeCaptureMode(int* mode);
bool captureIsRelaxed();
void* makeStream();
// Ends the process unless all those bytes are allocated.
std::byte* contentsAt(const void* address, size_t bytes);
void copyIn(void* address, const void* from, size_t bytes, void* stream);
void copyOut(void* to, const void* address, size_t bytes, void* stream);
void flushAll();

// Ends the process with "fake GPU: WHY".
[[noreturn]] void die(const char* why);

}  // namespace weft::fake_gpu

#define WEFT_FAKE_ENTRY extern "C" [[gnu::visibility("default")]]
// For calls that return only when the GPU is idle. NCCL's kernels may be waiting for their caller.
#define WEFT_FAKE_WAITING_ENTRY(name) \
  WEFT_FAKE_ENTRY int name() { weft::fake_gpu::die(#name " would wait for running kernels"); }
