// What the kernel knows of a trial over tcp, which tells the kinds of fault apart.
#pragma once

#include <cstdint>
#include <string>

#include "base/socket_address.h"
#include "host/descriptor.h"

namespace weft::cli {

// From this share of its packets on, a link counts as lossy.
inline constexpr double kLossyShare = 0.02;

struct SegmentCounts {
  // The share that was lost since `earlier`. Zero if too few were to tell.
  [[nodiscard]] double lostShareSince(SegmentCounts earlier) const;

  int64_t sent = 0;
  int64_t lost = 0;  // and sent again
};

// Over all TCP sockets of this process.
SegmentCounts countSegments();

// A plain TCP connection to a port that is known to listen. It runs beside the trial, so its verdict costs no time.
class ConnectionProbe {
 public:
  ConnectionProbe() = default;
  ConnectionProbe(const base::SocketAddress& from, const base::SocketAddress& to);

  // Whether it was refused, or is still unanswered. False if it could not be tried. Ask only once.
  [[nodiscard]] bool isBlocked();

 private:
  host::Descriptor socket_;
  bool failedAtOnce_ = false;
};

// Whether that address has answered ARP, or its like for IPv6, in the last half minute.
bool answersArp(const std::string& address);

}  // namespace weft::cli
