// GPU memory, through whichever of CUDA and HIP the process has loaded, real or fake.
//
// $STANDIN_GPU lists what the machine lacks, with spaces between. "rail1:peermem" means that only that NIC lacks it.
//   hmem, peer-to-peer          the provider offers no GPU memory, or needs CUDA calls for it
//   order-option                EFA declines to promise the order of its writes, as on p5en
//   peermem, dma-buf            a registration by address, or as a dma-buf, is refused
//   address-end, dma-buf-end    it is accepted, but RMA to its second half moves no bytes, and succeeds
//   answers, access             RMA to GPU memory never ends, or fails
//   small-acks                  a write of less than 4 KiB to GPU memory lands, but never ends
#pragma once

#include <rdma/fi_domain.h>

#include <cstddef>
#include <memory>
#include <string_view>

namespace weft::standin {

bool machineLacks(std::string_view feature, std::string_view nic = "");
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
