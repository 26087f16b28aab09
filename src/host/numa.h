// Keeps threads and buffers on the NUMA node of their NICs, within what the user allows. All of it is best effort.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace weft::host {

struct NumaPlacement {
  int node = -1;               // negative for anywhere
  std::vector<unsigned> cpus;  // for worker threads; empty to leave them where they start
};

// While it lives, the pages that the calling thread touches first come from `node` if that has any. A memory policy
// of the user's, as set by numactl, is left in force.
class PreferredNode {
 public:
  explicit PreferredNode(int node);
  PreferredNode(const PreferredNode&) = delete;
  PreferredNode& operator=(const PreferredNode&) = delete;
  ~PreferredNode();

 private:
  bool changed_ = false;
};

// Faults in untouched memory on `node`. Unlike mbind, this leaves no policy behind when the memory is freed.
void placeOnNode(std::span<std::byte> fresh, int node);

// Those of `cpus` that this process may use.
std::vector<unsigned> allowedAmong(std::span<const unsigned> cpus);
// Sets the calling thread's affinity. Does nothing if `cpus` is empty.
void runOn(std::span<const unsigned> cpus);

}  // namespace weft::host
