// Has this device's NICs read and write this process's own memory, which is how bytes reach or leave a GPU without
// the CPU.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "base/fault.h"
#include "base/list.h"
#include "base/pool.h"
#include "link/loopback.h"

namespace weft::gpudirect {

using link::Time;

class LocalRdma final : private link::PollHook {
  struct Attempt;

 public:
  // One read or write. It is tried until it succeeds or the peer timeout runs out, on any NIC unless it names one.
  // Neither callback comes from within start.
  class Op : public base::Link<> {
   public:
    fabric::Buffer local;
    const fabric::Region* remoteRegion = nullptr;  // "remote" as the NIC sees it
    uint64_t remoteAddress = 0;
    std::optional<uint32_t> immediate;  // makes it a write
    std::optional<size_t> nic;
    bool discardsBytes = false;  // it is a read whose bytes nobody looks at, so an earlier try may land at any time

    virtual void onDone(size_t byNic) = 0;
    virtual void onFailed(const base::SharedFault& fault) = 0;

   protected:
    ~Op() = default;

   private:
    friend class LocalRdma;

    Attempt* attempt_ = nullptr;
    Time startedAt_{};
  };

  LocalRdma(link::ProgressEngine& engine, fabric::Access stagingAccess);

  [[nodiscard]] const fabric::Traits& traits() const { return engine_.traits(); }
  // Registered host memory.
  [[nodiscard]] link::PacketPool& staging() { return staging_; }

  void start(Op& op);
  // No callback follows. On return nothing more of it lands, unless `mayStillLand`.
  void cancel(Op& op);
  // Whether a try of it is left in an endpoint that is slow to close. Polls bring that to an end.
  [[nodiscard]] bool mayStillLand(const Op& op) const;
  // For an operation that names its NIC: whether that NIC has failed since it started, or is pausing after a failure.
  [[nodiscard]] bool isHeldUp(const Op& op) const;

 private:
  struct Nic final : link::Loopback {
    void onEndpointClosed(const fabric::Address& /*address*/) override { owner->close(*this); }
    [[nodiscard]] bool isFaulty() const { return reopenBackoff.failures() > 0; }
    [[nodiscard]] Time timeout() const;
    [[nodiscard]] bool hasWritesPosted() const;

    LocalRdma* owner = nullptr;
    size_t index = 0;
    base::List<Op> posted;
    size_t postedCount = 0;
    Time progressAt{};
    Time faultAt{};
    base::Backoff postBackoff = link::kPostBackoff;
    base::Backoff reopenBackoff{std::chrono::milliseconds(1), std::chrono::milliseconds(512)};  // reset by a success
  };

  // One post. It lives until its completion, which may come after the operation has been posted elsewhere.
  struct Attempt final : fabric::Operation {
    Attempt(Nic& on, Op& of) : nic(on), op(&of) {}
    void complete(const fabric::Completion& completion) override;

    Nic& nic;
    Op* op;
  };

  void afterPoll() override;
  void tryToPost(Op& op);
  void close(Nic& nic);
  void remove(Op& op);
  void onCompletion(Nic& nic, Op& op, int error);
  void onFault(Nic& nic, const std::string& cause);
  void giveUpIfStuck();

  link::ProgressEngine& engine_;
  link::PacketPool staging_;
  base::Pool<Attempt> attempts_;
  std::array<Nic, fabric::kMaxNics> nics_;
  base::List<Op> waiting_;
  size_t unfinished_ = 0;
  size_t preferredNic_ = 0;
  Time progressAt_{};
  std::string lastFault_;
};

}  // namespace weft::gpudirect
