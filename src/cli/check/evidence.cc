#include "cli/check/evidence.h"

#include <linux/neighbour.h>
#include <linux/rtnetlink.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/ip_address.h"
#include "topo/netlink.h"

namespace weft::cli {

uint32_t lostSegmentsPpm() {
  constexpr uint64_t kFewestToTell = 10;
  uint64_t sent = 0;
  uint64_t lost = 0;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    tcp_info info{};
    socklen_t size = sizeof info;
    const auto socket = static_cast<int>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) continue;
    sent += info.tcpi_data_segs_out;
    // A busy receiver gets segments twice that were only late.
    lost += info.tcpi_total_retrans - std::min(info.tcpi_total_retrans, info.tcpi_dsack_dups);
  }
  return lost < kFewestToTell ? 0 : static_cast<uint32_t>(lost * 1'000'000 / std::max(sent, lost));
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
