// GPU memory, through whichever of CUDA and HIP the process has loaded, real or fake.
//
// $STANDIN_GPU names what the machine lacks: "hmem", "peer-to-peer" (so the provider needs CUDA calls), "peermem" (so
// only dma-buf can be registered) or "dma-buf".
#pragma once

#include <rdma/fi_domain.h>

#include <cstddef>
#include <memory>
#include <string_view>

namespace weft::standin {

bool machineLacks(std::string_view feature);
// FI_HMEM_SYSTEM if the process has no GPU library.
fi_hmem_iface gpuInterface();
bool isOnGpu(const void* data);

// Imitates a NIC's DMA with asynchronous copies on a stream of its own, which wait for no kernel.
// A packet lands in one copy, so on a real GPU the copy engine decides the order within 128 bytes.
class GpuEngine {
 public:
  struct Recycler {
    void operator()(GpuEngine* engine) const;
  };
  using Owned = std::unique_ptr<GpuEngine, Recycler>;

  // On the calling thread's GPU. Engines are used again and never freed, since freeing waits for kernels.
  static Owned take();

  // Both take at most a packet.
  void fetch(std::byte* to, const std::byte* from, size_t bytes);
  void land(std::byte* to, const std::byte* from, size_t bytes);

 private:
  GpuEngine();
  void enter();

  void* context_ = nullptr;
  void* stream_ = nullptr;
  void* pinned_ = nullptr;
};

}  // namespace weft::standin
