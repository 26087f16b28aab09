#include <algorithm>
#include <set>
#include <vector>

#include "link/rail/pairing.h"
#include "link/wire.h"
#include "unit/property.h"

namespace weft::link {
namespace {

using base::IpAddress;
using test::checkProperty;
using test::draw;

IpAddress ip(size_t subnet, size_t host) {
  return {IpAddress::Family::V4, {10, 0, static_cast<uint8_t>(subnet), static_cast<uint8_t>(host)}};
}

// Each NIC is on a subnet drawn from the given range.
struct Ends {
  Ends(size_t firstLocal, size_t lastLocal, size_t firstRemote, size_t lastRemote) {
    for (size_t i = draw(1, fabric::kMaxMembers); i > 0; --i)
      local.push_back({"", ip(draw(firstLocal, lastLocal), i), 24});
    for (size_t i = draw(1, fabric::kMaxMembers); i > 0; --i)
      remote.push_back({"", ip(draw(firstRemote, lastRemote), 100 + i), 24});
  }

  [[nodiscard]] bool neighbours(size_t near, size_t far) const {
    return local[near].ip.sharesPrefix(remote[far].ip, 24);
  }
  [[nodiscard]] bool hasNeighbour(size_t near) const {
    return std::any_of(remote.begin(), remote.end(),
                       [&](const fabric::Nic& far) { return local[near].ip.sharesPrefix(far.ip, 24); });
  }

  std::vector<fabric::Nic> local;
  std::vector<fabric::Nic> remote;
};

TEST_CASE("a NIC whose subnet the peer shares is used, and pairs within that subnet at every turn") {
  checkProperty([] {
    const Ends ends(0, 5, 0, 5);
    std::vector<Path> paths = planPaths(ends.local, ends.remote);
    aimPaths(paths, draw(0, 20));
    RC_ASSERT(paths.size() <= kMaxRails);
    std::set<size_t> used;
    for (const Path& path : paths) {
      RC_ASSERT(path.local < ends.local.size() && path.remote < ends.remote.size());
      RC_ASSERT(ends.neighbours(path.local, path.remote) == ends.hasNeighbour(path.local));
      used.insert(path.local);
    }
    for (size_t nic = 0; nic < ends.local.size(); ++nic) RC_ASSERT(used.contains(nic) || !ends.hasNeighbour(nic));
  });
}

TEST_CASE("on one subnet, every NIC of both hosts is on a rail, whatever their numbers") {
  checkProperty([] {
    const Ends ends(0, 0, 0, 0);
    const std::vector<Path> paths = planPaths(ends.local, ends.remote);
    std::set<size_t> near;
    std::set<size_t> far;
    for (const Path& path : paths) {
      near.insert(path.local);
      far.insert(path.remote);
    }
    RC_ASSERT(paths.size() == std::max(ends.local.size(), ends.remote.size()));
    RC_ASSERT(near.size() == ends.local.size());
    RC_ASSERT(far.size() == ends.remote.size());
  });
}

TEST_CASE("on routed networks, the turns try every pair of NICs") {
  checkProperty([] {
    const Ends ends(0, 7, 8, 15);
    std::vector<Path> paths = planPaths(ends.local, ends.remote);
    std::set<std::pair<size_t, size_t>> tried;
    for (size_t turn = 0; turn < ends.remote.size(); ++turn) {
      aimPaths(paths, turn);
      for (const Path& path : paths) tried.emplace(path.local, path.remote);
    }
    RC_ASSERT(tried.size() == ends.local.size() * ends.remote.size());
  });
}

TEST_CASE("a proven path keeps its aim, and others leave its NIC alone while any is free") {
  checkProperty([] {
    const Ends ends(0, 7, 8, 15);
    std::vector<Path> paths = planPaths(ends.local, ends.remote);
    Path& proven = paths[draw(0, paths.size() - 1)];
    proven.proven = true;
    const uint8_t aim = proven.remote;
    aimPaths(paths, draw(1, 20));
    for (const Path& path : paths) RC_ASSERT((path.remote == aim) == (path.proven || ends.remote.size() == 1));
  });
}

TEST_CASE("a way that the peer has found can be followed, by one path of that NIC") {
  checkProperty([] {
    const Ends ends(0, 7, 8, 15);
    std::vector<Path> paths = planPaths(ends.local, ends.remote);
    const auto local = static_cast<uint8_t>(draw(0, ends.local.size() - 1));
    const auto remote = static_cast<uint8_t>(draw(0, ends.remote.size() - 1));
    aimAlong(paths, local, remote);
    RC_ASSERT(std::any_of(paths.begin(), paths.end(),
                          [&](const Path& path) { return path.local == local && path.remote == remote; }));
    RC_ASSERT(!aimAlong(paths, local, remote).has_value());
  });
}

TEST_CASE("loopback pairs only with loopback, and IPv4 not with IPv6") {
  const std::vector<fabric::Nic> local{{"eth0", ip(0, 1), 24}};
  for (const char* far : {"127.0.0.1", "fd00::1"}) {
    CHECK(planPaths(local, std::vector<fabric::Nic>{{"", IpAddress::parse(far).value()}}).empty());
  }
}

}  // namespace
}  // namespace weft::link
