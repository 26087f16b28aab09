// Puts a small message, which has arrived in host memory, into a buffer on a GPU. Its sender had no grant for the
// buffer yet.
//
// The copy is a write if the bulk protocol writes. Otherwise it is a read, which is how a NIC moves tagged messages. So
// what the traits promise about the order in which bulk data lands holds for the copy too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "base/pool.h"
#include "gpudirect/local_rdma.h"

namespace weft::gpudirect {

// One of these is called, in a later poll, unless the copy is cancelled. The copy is gone afterwards.
class CopyObserver {
 public:
  virtual void onCopied(size_t nic) = 0;
  virtual void onCopyFailed(const base::SharedFault& fault) = 0;

 protected:
  ~CopyObserver() = default;
};

class Copier {
 public:
  class Copy final : public LocalRdma::Op {
   public:
    Copy(Copier& copier, CopyObserver& observer, link::Packet& staged)
        : copier_(copier), observer_(observer), staged_(staged) {}
    ~Copy() { staged_.release(); }

    // The copy is gone on return. Nothing more lands in the buffer, unless ProgressEngine::holds it.
    void cancel();

   private:
    void onDone(size_t byNic) override;
    void onFailed(const base::SharedFault& fault) override;

    Copier& copier_;
    CopyObserver& observer_;
    link::Packet& staged_;
  };

  // With `writeImmediate` it writes, and gives its writes that immediate data.
  Copier(LocalRdma& localRdma, std::optional<uint32_t> writeImmediate)
      : localRdma_(localRdma), writeImmediate_(writeImmediate) {}
  Copier(const Copier&) = delete;
  Copier& operator=(const Copier&) = delete;
  ~Copier();

  // `message` need not outlive the call.
  Result<Copy*> start(std::span<const std::byte> message, const fabric::LocalBuffer& to, CopyObserver& observer);

 private:
  void retire(Copy& copy);

  LocalRdma& localRdma_;
  std::optional<uint32_t> writeImmediate_;
  base::Pool<Copy> copies_;
  base::List<LocalRdma::Op> retired_;  // a read may still take their staged bytes, so those must not change
};

}  // namespace weft::gpudirect
