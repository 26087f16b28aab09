// Has this device's NICs read and write this process's own memory, which is how bytes reach or leave a GPU without
// the CPU.
//
// An errand starts from a port that nothing else uses, so closing that stops a read and disturbs nobody. It aims at the
// NIC's inbound port, since some providers expose memory through that one only. Only closing that one stops a write.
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
#include "match/fault.h"

namespace weft::match {

class Loopback {
  struct Attempt;

 public:
  // One read or write. It is tried until it succeeds or the peer timeout runs out, on any NIC unless it names one.
  // Neither callback comes from within start.
  class Errand : public base::Link<> {
   public:
    fabric::Buffer near;
    const fabric::Region* far = nullptr;
    uint64_t farAddress = 0;
    std::optional<uint32_t> notice;  // makes it a write, from near to far
    std::optional<size_t> nic;       // if it matters which one does it

    virtual void onDone(size_t byNic) = 0;
    virtual void onFailed(const SharedFault& fault) = 0;

   protected:
    ~Errand() = default;

   private:
    friend class Loopback;

    Attempt* attempt_ = nullptr;
    link::Time startedAt_{};
  };

  Loopback(link::Device& device, fabric::Access stagingAccess);

  [[nodiscard]] const fabric::Traits& traits() const { return device_.traits; }
  // Registered host memory.
  [[nodiscard]] link::PacketPool& staging() { return staging_; }

  void start(Errand& errand);
  // On return nothing more of it lands. No callback follows.
  void cancel(Errand& errand);

  // Whether the last errand on that NIC has failed.
  [[nodiscard]] bool isFaulty(size_t nic) const { return ways_[nic].faults > 0; }
  [[nodiscard]] bool busy() const { return unfinished_ > 0; }
  // Due after each poll while it is busy.
  void service();

 private:
  // One NIC's pair of ports.
  struct Way final : link::Tenant {
    void onEvicted(const fabric::Address& /*address*/) override { owner->close(*this); }

    Loopback* owner = nullptr;
    size_t nic = 0;
    std::shared_ptr<link::LanePort> target;
    std::unique_ptr<fabric::Port> origin;
    fabric::Route toTarget = 0;
    fabric::Route toOrigin = 0;  // some providers answer only addresses that they know
    base::List<Errand> posted;
    size_t postedCount = 0;
    link::Backoff backoff;
    link::Time progressAt{};
    link::Time reopenAt{};
    unsigned faults = 0;  // since the last success
  };

  // One post. It lives until its completion, which may come after the errand has gone elsewhere.
  struct Attempt final : fabric::Operation {
    Attempt(Way& on, Errand& of) : way(on), errand(&of) {}
    void complete(const fabric::Completion& completion) override;

    Way& way;
    Errand* errand;
  };

  void tryToPost(Errand& errand);
  Result<void> open(Way& way);
  void close(Way& way);
  void onCompletion(Way& way, Errand& errand, int error);
  void onFault(Way& way, const std::string& cause);
  void giveUpIfStuck();
  [[nodiscard]] static link::Time patienceWith(const Way& way);

  link::Device& device_;
  link::PacketPool staging_;
  base::Pool<Attempt> attempts_;
  std::array<Way, fabric::kMaxNics> ways_;
  base::List<Errand> waiting_;
  size_t unfinished_ = 0;
  size_t preferredNic_ = 0;
  link::Time progressAt_{};
  std::string lastFault_;
};

}  // namespace weft::match
