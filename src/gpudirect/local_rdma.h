// Has this device's NICs read and write this process's own memory, which is how bytes reach or leave a GPU without
// the CPU.
//
// An errand starts from an endpoint that nothing else uses, so closing that stops a read and disturbs nobody. It aims
// at the NIC's inbound endpoint, since some providers expose memory through that one only. Only closing that one stops
// a write.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/list.h"
#include "base/pool.h"
#include "link/device.h"
#include "p2p/fault.h"

namespace weft::p2p {

class LocalRdma {
  struct Attempt;

 public:
  // One read or write. It is tried until it succeeds or the peer timeout runs out, on any NIC unless it names one.
  // Neither callback comes from within start.
  class LocalOp : public base::Link<> {
   public:
    fabric::Buffer near;
    const fabric::Region* far = nullptr;
    uint64_t farAddress = 0;
    std::optional<uint32_t> immediate;  // makes it a write, from near to far
    std::optional<size_t> nic;          // if it matters which one does it

    virtual void onDone(size_t byNic) = 0;
    virtual void onFailed(const SharedFault& fault) = 0;

   protected:
    ~LocalOp() = default;

   private:
    friend class LocalRdma;

    Attempt* attempt_ = nullptr;
    link::Time startedAt_{};
  };

  LocalRdma(link::Device& device, fabric::Access stagingAccess);

  [[nodiscard]] const fabric::Traits& traits() const { return device_.traits; }
  // Registered host memory.
  [[nodiscard]] link::PacketPool& staging() { return staging_; }

  void start(LocalOp& op);
  // On return nothing more of it lands. No callback follows.
  void cancel(LocalOp& op);

  // Whether the last errand on that NIC has failed.
  [[nodiscard]] bool isFaulty(size_t nic) const { return pairs_[nic].faults > 0; }
  [[nodiscard]] bool busy() const { return unfinished_ > 0; }
  // Due after each poll while it is busy.
  void service();

 private:
  // One NIC's pair of endpoints.
  struct EndpointPair final : link::EndpointUser {
    void onEndpointClosed(const fabric::Address& /*address*/) override { owner->close(*this); }

    LocalRdma* owner = nullptr;
    size_t nic = 0;
    std::shared_ptr<link::LaneEndpoint> target;
    std::unique_ptr<fabric::Endpoint> origin;
    fabric::PeerAddr toTarget = 0;
    fabric::PeerAddr toOrigin = 0;  // some providers answer only addresses that they know
    base::List<LocalOp> posted;
    size_t postedCount = 0;
    link::Backoff backoff;
    link::Time progressAt{};
    link::Time reopenAt{};
    unsigned faults = 0;  // since the last success
  };

  // One post. It lives until its completion, which may come after the errand has gone elsewhere.
  struct Attempt final : fabric::Operation {
    Attempt(EndpointPair& on, LocalOp& of) : way(on), op(&of) {}
    void complete(const fabric::Completion& completion) override;

    EndpointPair& way;
    LocalOp* op;
  };

  void tryToPost(LocalOp& op);
  Result<void> open(EndpointPair& way);
  void close(EndpointPair& way);
  void onCompletion(EndpointPair& way, LocalOp& op, int error);
  void onFault(EndpointPair& way, const std::string& cause);
  void giveUpIfStuck();
  [[nodiscard]] static link::Time patienceWith(const EndpointPair& way);

  link::Device& device_;
  link::PacketPool staging_;
  base::Pool<Attempt> attempts_;
  std::array<EndpointPair, fabric::kMaxNics> pairs_;
  base::List<LocalOp> waiting_;
  size_t unfinished_ = 0;
  size_t preferredNic_ = 0;
  link::Time progressAt_{};
  std::string lastFault_;
};

}  // namespace weft::p2p
