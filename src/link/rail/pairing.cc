#include "link/rail/pairing.h"

#include <algorithm>
#include <bit>

#include "link/wire.h"

namespace weft::link {
namespace {

template <class Predicate>
unsigned maskWhere(std::span<const base::IpAddress> addresses, Predicate holds) {
  unsigned mask = 0;
  for (size_t i = 0; i < addresses.size(); ++i) mask |= (holds(addresses[i]) ? 1U : 0U) << i;
  return mask;
}

uint8_t nthSetBit(unsigned mask, size_t n) {
  for (n %= static_cast<size_t>(std::popcount(mask)); n > 0; --n) mask &= mask - 1;
  return static_cast<uint8_t>(std::countr_zero(mask));
}

std::vector<Path> pathPerLocalNic(std::span<const fabric::Nic> local, std::span<const base::IpAddress> remote) {
  const auto neighbours = [&](const fabric::Nic& nic) {
    return maskWhere(remote, [&](const base::IpAddress& ip) { return nic.ip.sharesPrefix(ip, nic.prefixBits); });
  };
  unsigned inSomeSubnet = 0;
  for (const fabric::Nic& nic : local) inSomeSubnet |= neighbours(nic);

  std::vector<Path> paths;
  for (size_t i = 0; i < local.size(); ++i) {
    const base::IpAddress& own = local[i].ip;
    const auto routable = [&](const base::IpAddress& ip) {
      return ip.family == own.family && ip.isLoopback() == own.isLoopback();
    };
    unsigned candidates = neighbours(local[i]);
    if (candidates == 0) candidates = maskWhere(remote, routable) & ~inSomeSubnet;
    if (candidates != 0) paths.push_back({static_cast<uint8_t>(i), 0, static_cast<uint8_t>(candidates)});
  }
  return paths;
}

}  // namespace

std::vector<Path> planPaths(std::span<const fabric::Nic> local, std::span<const base::IpAddress> remote) {
  std::vector<Path> paths = pathPerLocalNic(local, remote);
  // Where the peer has more NICs than we do, ours serve several of them.
  for (size_t i = 0; i < paths.size() && paths.size() < kMaxRails; ++i) {
    const Path path = paths[i];
    const auto alike = std::count_if(paths.begin(), paths.end(),
                                     [&](const Path& other) { return other.candidates == path.candidates; });
    if (alike < std::popcount(path.candidates)) paths.push_back(path);
  }
  aimPaths(paths, 0);
  return paths;
}

void aimPaths(std::span<Path> paths, size_t turn) {
  unsigned taken = 0;
  for (const Path& path : paths) taken |= (path.proven ? 1U : 0U) << path.remote;
  for (auto path = paths.begin(); path != paths.end(); ++path) {
    const unsigned free = path->candidates & ~taken;
    if (path->proven || free == 0) continue;
    const auto rank = std::count_if(
        paths.begin(), path, [&](const Path& other) { return !other.proven && other.candidates == path->candidates; });
    path->remote = nthSetBit(free, static_cast<size_t>(rank) + turn);
  }
}

std::optional<size_t> aimAlong(std::span<Path> paths, uint8_t local, uint8_t remote) {
  std::optional<size_t> chosen;
  for (size_t i = 0; i < paths.size(); ++i) {
    if (paths[i].local != local) continue;
    if (paths[i].remote == remote) return std::nullopt;
    if (!paths[i].proven && (paths[i].candidates & 1U << remote) != 0) chosen = i;
  }
  if (chosen) paths[*chosen].remote = remote;
  return chosen;
}

}  // namespace weft::link
