// Makes received data visible to its GPU.
//
// A NIC reports a write through host memory, and that report can overtake the data on its way over PCI to the GPU.
// A read from the same NIC cannot. So a flush reads a byte of the GPU's memory on each NIC that has written to it.
// If that NIC has failed since, only the GPU's driver can give the same proof. Without it the flush waits for the NIC,
// and fails if that does not come back.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

#include "base/list.h"
#include "base/pool.h"
#include "fabric/mr_cache.h"
#include "gpudirect/local_rdma.h"

namespace weft::gpudirect {

class Flusher;
struct Flush;
struct OfFlush;

// Counts the receives that one NIC has written to one GPU. The count is not kept by buffer, because the pointers that
// NCCL flushes are not always those that it received into.
struct WriteCount {
  uint64_t written = 0;
  uint64_t flushed = 0;
};

struct FlushRead final : LocalRdma::Op, base::Link<OfFlush> {
  FlushRead(Flush& owner, const fabric::MrHandle& of, WriteCount& writes)
      : flush(owner), mr(of), count(writes), covers(writes.written) {}

  void onDone(size_t byNic) override;
  void onFailed(const base::SharedFault& fault) override;

  Flush& flush;
  const fabric::MrHandle& mr;
  WriteCount& count;
  uint64_t covers;  // the writes that had been counted when it began
};

struct Flush final : Request, base::Link<> {
  Flush(Flusher& home, Owner askedBy) : flusher(home), owner(askedBy) {}

  Status test(bool& done, int* sizes) override;
  void cancel();

  Flusher& flusher;
  Owner owner;
  base::List<FlushRead, OfFlush> reads;
  base::SharedFault fault;
};

class Flusher {
 public:
  Flusher(link::ProgressEngine& engine, LocalRdma& localRdma) : engine_(engine), localRdma_(localRdma) {}

  // Takes the device's lock, which the others require.
  Status flush(Owner owner, std::span<const ReceiveBuffer> buffers, Request*& request);

  void noteWrites(const fabric::MrHandle& mr, fabric::NicSet nics);
  // These two are for GPU memory.
  void onRegistered(const fabric::MrHandle& mr);
  void onDeregistered(const fabric::MrHandle& mr, const base::SharedFault& fault);
  void dropFlushesOf(Owner owner);

 private:
  friend struct Flush;
  friend struct FlushRead;

  Status startReads(Owner owner, std::span<const ReceiveBuffer> buffers, Request*& request);
  void readOnEachNicThatWrote(Flush& flush, const fabric::MrHandle& mr);
  void tryDriverInstead(Flush& flush);
  void cancel(FlushRead& read);

  // It is erased with the GPU's last registration, so that a NIC which died under one job does not fail the next.
  struct Gpu {
    size_t registrations = 0;
    std::array<WriteCount, fabric::kMaxNics> writes;  // by NIC
  };

  link::ProgressEngine& engine_;
  LocalRdma& localRdma_;
  std::map<int, Gpu> gpus_;
  link::Packet* sink_ = nullptr;  // for all that is read; nobody looks at it
  base::Pool<Flush> flushPool_;
  base::Pool<FlushRead> readPool_;
  base::List<Flush> flushes_;  // until tested; failed ones until dropFlushesOf
};

}  // namespace weft::gpudirect
