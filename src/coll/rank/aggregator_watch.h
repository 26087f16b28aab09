// Notices at once that an aggregator's process has ended, by keeping a TCP socket open to it. The transport takes a
// second, and by then a rank that has finished may have exited with inputs that the others need again.
//
// A socket's end proves nothing, since a firewall may have reset it. So the watch connects again, and an aggregator
// counts as dead only if its port refuses, or another process answers there.
#pragma once

#include "base/backoff.h"
#include "coll/rank/setup.h"

namespace weft::coll {

class AggregatorWatch {
 public:
  AggregatorWatch(const Setup& setup, std::span<const AggregatorInfo> aggregators);

  // The index of the next aggregator that is found dead.
  std::optional<size_t> poll(Time now);

 private:
  struct Watched {
    AggregatorInfo info;
    std::optional<fabric::SocketId> socket{};  // empty while a connect is due
    base::Backoff backoff{std::chrono::milliseconds(1), std::chrono::seconds(1)};
  };

  Result<std::unique_ptr<fabric::Bootstrap>> bootstrap_;  // if it failed to open, only the transport notices a death
  std::vector<std::byte> request_;
  std::vector<Watched> watched_;
};

}  // namespace weft::coll
