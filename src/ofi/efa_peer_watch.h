// Finds out which peers of a closing efa endpoint have closed theirs.
//
// A message that such a peer has left half done never completes. Its buffer would stay in use until this endpoint has
// closed too, which another peer that is silent can put off for seconds.
#pragma once

#include <chrono>
#include <functional>
#include <map>

#include "ofi/efa_queue_pair.h"

namespace weft::ofi {

// It must outlive the endpoint, which completes its pings.
class EfaPeerWatch {
 public:
  // The peer must know this endpoint's address.
  void add(fi_addr_t peer) { peers_.try_emplace(peer); }
  // Pings the peers for which `matters` is true, and cancels the posts for those that have closed.
  void progress(EfaQueuePair& pair, const std::function<bool(fi_addr_t)>& matters);
  [[nodiscard]] size_t pendingPings() const;

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr Clock::duration kFirstPause = std::chrono::milliseconds(20);

  struct Peer final : fabric::Operation {
    void complete(const fabric::Completion& completion) override;

    int refusals = 0;
    bool isPinged = false;
    Clock::duration pause = kFirstPause;
    Clock::time_point dueAt = Clock::now() + kFirstPause;
  };

  std::map<fi_addr_t, Peer> peers_;
};

}  // namespace weft::ofi
