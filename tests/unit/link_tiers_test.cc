// Which paths two hosts come to, and where the bootstrap connection is tried.
#include <algorithm>
#include <catch2/catch.hpp>
#include <string>
#include <vector>

#include "base/text.h"
#include "link/bootstrap/dial_plan.h"
#include "link/rail/pairing.h"
#include "link/wire.h"

namespace weft::link {
namespace {

using base::NicKind;
using fabric::NicRole;
using Offer = std::vector<fabric::Nic>;
using Lines = std::vector<std::string>;

base::IpAddress parsed(const std::string& text) { return base::IpAddress::parse(text).value_or(base::IpAddress{}); }

// A NIC without routes, whose port is told by the first letter of its name.
fabric::Nic offer(const std::string& name, const std::string& address, uint32_t gbit, NicRole role = NicRole::Member,
                  NicKind kind = NicKind::Physical) {
  const base::IpAddress ip = parsed(address);
  const uint8_t prefixBits = ip.family == base::IpAddress::Family::V6 ? 64 : 24;
  return {name, ip, prefixBits, gbit * 1000, role, kind, static_cast<uint8_t>(name[0]), false};
}

Offer routed(Offer nics) {
  for (fabric::Nic& nic : nics) nic.routed = true;
  return nics;
}

// As in "0 a-b" for tier 0, with "?" after a path that is not expected.
Lines linesOf(const Offer& local, const Offer& remote, const fabric::Domain* routes = nullptr, bool mirrored = false) {
  Lines lines;
  for (const Path& path : planPaths(local, remote, routes)) {
    const std::string& near = local[path.local].name;
    const std::string& far = remote[path.remote].name;
    lines.push_back(
        base::format("{} {}-{}{}", path.tier, mirrored ? far : near, mirrored ? near : far, path.expected ? "" : "?"));
  }
  std::sort(lines.begin(), lines.end());
  return lines;
}

Lines agreed(const Offer& first, const Offer& second) {
  CHECK(linesOf(first, second) == linesOf(second, first, nullptr, true));
  return linesOf(first, second);
}

// A kernel that has some addresses, and sends all else through one NIC.
class OneRoute final : public fabric::Domain {
 public:
  OneRoute(Offer own, size_t exit) : own_(std::move(own)), exit_(exit) {}

  [[nodiscard]] fabric::Route routeTo(size_t, const base::IpAddress& target) const override {
    if (std::ranges::count(own_, target, &fabric::Nic::ip) > 0) return {fabric::Route::Kind::ThisHost};
    return {fabric::Route::Kind::Outward, exit_};
  }
  [[nodiscard]] const fabric::Traits& traits() const override { return traits_; }
  [[nodiscard]] std::span<const fabric::Nic> nics() const override { return own_; }
  Result<std::unique_ptr<fabric::Endpoint>> openEndpoint(size_t, std::span<const fabric::Address>) override {
    return nullptr;
  }
  Result<std::unique_ptr<fabric::Region>> registerMemory(const Memory&, fabric::Access, uint64_t) override {
    return nullptr;
  }
  size_t poll(std::span<fabric::Completion>) override { return 0; }

 private:
  Offer own_;
  size_t exit_;
  fabric::Traits traits_;
};

TEST_CASE("the fastest path that both hosts have is used, and slower ones and tunnels stand by") {
  const auto host = [](const std::string& n, const std::string& cable) {
    return Offer{offer("fast", cable + n, 100), offer("lan", "10.1.0." + n, 1, NicRole::Spare),
                 offer("vpn", "100.64.0." + n, 400, NicRole::Spare, NicKind::Tunnel)};
  };
  CHECK(agreed(host("1", "10.2.0."), host("2", "10.2.0.")) == Lines{"0 fast-fast", "1 lan-lan?", "2 vpn-vpn?"});
  CHECK(agreed(host("1", "10.2.0."), host("2", "10.2.1.")) == Lines{"0 lan-lan", "1 vpn-vpn?"});
}

TEST_CASE("two addresses of one port make one path") {
  const auto host = [](const std::string& n, const std::string& first) {
    return Offer{offer("eth", first + n, 10), offer("eth:1", "10.1.0." + n, 10, NicRole::Spare),
                 offer("eth:6", "fd00::" + n, 10, NicRole::Spare)};
  };
  CHECK(agreed(host("1", "10.8.0."), host("2", "10.8.0.")) == Lines{"0 eth-eth"});
  CHECK(agreed(routed(host("1", "10.8.0.")), routed(host("2", "10.9.0."))) == Lines{"0 eth:1-eth:1"});
}

TEST_CASE("a link-local guess is better only if it is faster") {
  const auto host = [](const std::string& n, uint32_t gbit) {
    return Offer{offer("lan", "10.1.0." + n, 10), offer("cable", "fe80::" + n, gbit, NicRole::Spare)};
  };
  CHECK(agreed(host("1", 100), host("2", 100)) == Lines{"0 cable-cable?", "1 lan-lan"});
  CHECK(agreed(host("1", 100), host("2", 10)) == Lines{"0 lan-lan", "1 cable-cable?"});
}

TEST_CASE("a neighbour's NIC stands by, even if it is faster") {
  const Offer pair{offer("own", "", 200), offer("next", "", 400, NicRole::Neighbour)};
  CHECK(agreed(pair, pair) == Lines{"0 own-own", "1 next-next?"});
  CHECK(agreed(pair, {pair[0]}) == Lines{"0 own-own", "1 next-own?"});

  const Offer first = routed({offer("a", "10.0.0.1", 200), offer("b", "10.0.1.1", 200, NicRole::Neighbour)});
  const Offer crossed = routed({offer("b", "10.0.1.2", 200), offer("a", "10.0.0.2", 200, NicRole::Neighbour)});
  CHECK(agreed(first, crossed) == Lines{"0 a-b?", "1 a-a?", "1 b-b?"});
}

TEST_CASE("a host with eight fast NICs keeps a standby, and has few whatever its devices are") {
  const auto host = [](const std::string& n, size_t members, const char* subnet) {
    Offer nics;
    for (size_t i = 0; i < 8; ++i) {
      const std::string address = base::format(fmt::runtime(subnet), i) + n;
      nics.push_back(offer(std::to_string(i), address, 400, i < members ? NicRole::Member : NicRole::Neighbour));
    }
    nics.push_back(offer("lan", "10.1.0." + n, 1, NicRole::Spare));
    return nics;
  };
  for (const char* subnet : {"10.2.{}.", "fe80::{}:"}) {
    const Lines all = agreed(host("1", 8, subnet), host("2", 8, subnet));
    CHECK(all.size() == 9);
    CHECK(all.back().starts_with("1 lan-lan"));
  }
  CHECK(agreed(host("1", 1, "10.2.{}."), host("2", 1, "10.2.{}.")) == Lines{"0 0-0", "1 1-1?", "2 lan-lan?"});
}

TEST_CASE("a path that would leave by another interface is a last resort") {
  const Offer here = routed({offer("storage", "10.8.0.1", 100), offer("lan", "10.1.0.1", 1, NicRole::Spare)});
  const Offer there = routed({offer("storage", "10.9.0.1", 100), offer("lan", "10.1.0.2", 1, NicRole::Spare)});
  const OneRoute kernel(here, 1);
  CHECK(linesOf(here, there, &kernel) == Lines{"0 lan-lan"});
  CHECK(linesOf({here[0]}, {there[0]}) == Lines{"0 storage-storage"});
}

TEST_CASE("an address that both hosts have leads nowhere, unless they are one host") {
  const Offer here{offer("bmc", "192.168.9.1", 10), offer("lan", "10.1.0.1", 1, NicRole::Spare)};
  const Offer there{here[0], offer("lan", "10.1.0.2", 1, NicRole::Spare)};
  const OneRoute kernel(here, 1);
  CHECK(linesOf(here, there, &kernel) == Lines{"0 lan-lan"});
  CHECK(linesOf(here, here, &kernel) == Lines{"0 bmc-bmc"});
}

TEST_CASE("the bootstrap connection begins in a shared subnet, and then tries every address") {
  const Offer own{offer("bmc", "192.168.9.1", 1), offer("lan", "10.1.0.1", 1), offer("cable", "fe80::1", 100)};
  const std::vector targets{parsed("10.9.0.1"), parsed("192.168.9.1"), parsed("fe80::2"), parsed("10.1.0.2")};
  const DialPlan plan(own, targets);
  CHECK(plan.likelyAddresses() == std::vector{targets[3]});
  CHECK(plan.likeliest().from == 1U);
  for (const base::IpAddress& target : targets) CHECK(std::ranges::count(plan.all(0), target, &Dial::to) > 0);
  CHECK(DialPlan(own, std::span(targets).first(3)).likelyAddresses() == std::vector{targets[0]});
}

}  // namespace
}  // namespace weft::link
