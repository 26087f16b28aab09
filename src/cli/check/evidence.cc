#include "cli/check/evidence.h"

#include <linux/neighbour.h>
#include <linux/rtnetlink.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "base/ip_address.h"
#include "topo/netlink.h"

namespace weft::cli {

double SegmentCounts::lostShareSince(SegmentCounts earlier) const {
  constexpr int64_t kFewestToTell = 5;
  const int64_t newlyLost = lost - earlier.lost;
  if (newlyLost < kFewestToTell) return 0;
  return static_cast<double>(newlyLost) / static_cast<double>(std::max(sent - earlier.sent, newlyLost));
}

SegmentCounts countSegments() {
  SegmentCounts counts;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    tcp_info info{};
    socklen_t size = sizeof info;
    const auto socket = static_cast<int>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) continue;
    counts.sent += info.tcpi_data_segs_out;
    // A busy receiver gets segments twice that were only late.
    counts.lost += info.tcpi_total_retrans - std::min(info.tcpi_total_retrans, info.tcpi_dsack_dups);
  }
  return counts;
}

ConnectionProbe::ConnectionProbe(const base::SocketAddress& from, const base::SocketAddress& to)
    : socket_(
          host::Descriptor::open([&] { return socket(to.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); })) {
  if (!socket_ || bind(socket_.get(), from.raw(), from.size()) != 0) {
    socket_.close();
    return;
  }
  failedAtOnce_ = connect(socket_.get(), to.raw(), to.size()) != 0 && errno != EINPROGRESS;
}

bool ConnectionProbe::isBlocked() {
  if (!socket_) return false;
  pollfd answered{socket_.get(), POLLOUT, 0};
  if (failedAtOnce_ || poll(&answered, 1, 0) == 0) return true;
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  return error != 0 && error != ECONNRESET && error != EPIPE;  // those two end a connection that was made
}

bool answersArp(const std::string& address) {
  namespace netlink = topo::netlink;
  const std::optional<base::IpAddress> ip = base::IpAddress::parse(address);
  if (!ip) return false;
  const bool isV4 = ip->family == base::IpAddress::Family::V4;
  const netlink::Bytes sought = std::as_bytes(std::span(ip->bytes)).first(isV4 ? 4 : 16);
  ndmsg question{};
  question.ndm_family = isV4 ? AF_INET : AF_INET6;
  bool answers = false;
  const auto visit = [&](netlink::Bytes entry) {
    const std::optional<netlink::Bytes> destination =
        netlink::findAttribute(netlink::after(entry, sizeof(ndmsg)), NDA_DST);
    if (!destination || !std::ranges::equal(*destination, sought)) return;
    answers = answers || (netlink::read<ndmsg>(entry).ndm_state & NUD_REACHABLE) != 0;
  };
  return netlink::Request(RTM_GETNEIGH, question).dump(visit) == 0 && answers;
}

}  // namespace weft::cli
