// Which links carry the bytes, on networks of many shapes.
#include <algorithm>

#include "functional/harness/network.h"
#include "functional/harness/options.h"
#include "functional/harness/transfer.h"
#include "functional/scenarios/scenario.h"

namespace weft::functional {
namespace {

constexpr int kRailMbits = 100;
constexpr double kHeaderShare = 0.06;  // what the headers of packets add to the payload, at most

struct Spread {
  std::vector<double> shares;  // of the payload, by this host's NIC
  double mbits = 0;
};

// One connection with eight messages of 1 MiB in flight, from rank 0 to rank 1.
Spread measureSpread(Rank& self, const Network& network, size_t mebibytes, int device = 0) {
  Comm comm = connectRanks(self, 0, 1, device);
  Transfer(comm, messagesOf({kMiB}, 4)).finish();
  Transfer transfer(comm, messagesOf({kMiB}, mebibytes));
  transfer.limitWindow(8);
  const auto count = [&](size_t nic) {
    const Traffic traffic = network.traffic(nic);
    return static_cast<double>(comm.sends() ? traffic.sent : traffic.received);
  };
  Spread spread;
  for (size_t nic = 0; nic < network.nics().size(); ++nic) spread.shares.push_back(count(nic));
  self.barrier();
  const Seconds start = now();
  transfer.finish();
  const auto payload = static_cast<double>(mebibytes * kMiB);
  spread.mbits = payload * 8e-6 / (now() - start);
  self.barrier();

  std::string line = text(spread.mbits, " Mbit/s, in shares of");
  for (size_t nic = 0; nic < spread.shares.size(); ++nic) {
    spread.shares[nic] = (count(nic) - spread.shares[nic]) / payload;
    line += text(" ", spread.shares[nic]);
  }
  if (comm.sends()) note(line);
  return spread;
}

// `capacities` gives what each of this host's NICs can carry to the peer, in Mbit/s.
void checkSpread(Rank& self, const Network& network, const std::vector<int>& capacities) {
  int total = 0;
  for (const int capacity : capacities) total += capacity;
  const Spread spread = measureSpread(self, network, static_cast<size_t>(total / 10));
  for (size_t nic = 0; nic < capacities.size(); ++nic) {
    const double fair = static_cast<double>(capacities[nic]) / total;
    // On a busy machine the CPU sets the pace, not the links. Then a link may take up to half of the others' shares.
    const double most = isStrict() || fair == 0 ? fair * 1.2 + 0.02 : (1 + fair) / 2 + kHeaderShare;
    if (spread.shares[nic] < fair / 5 || spread.shares[nic] > most) {
      failIfAlone(
          text(network.nics()[nic].name, " carried a share of ", spread.shares[nic], " where ", fair, " is fair"));
    }
  }
  if (isStrict()) CHECK(spread.mbits > 0.9 * total);
}

void checkEvenSpread(Rank& self, const Network& network) {
  checkSpread(self, network, std::vector(network.nics().size(), kRailMbits));
}

void followsTheRates(Rank& self, const std::vector<int>& rates) {
  Nics nics;
  for (const int mbits : rates) nics.push_back(rail(self, static_cast<int>(nics.size()), mbits));
  checkSpread(self, Network(self, nics), rates);
}

// Each host has NICs on the switches listed for it, in that order and under names that give no hint.
void pairsByReach(Rank& self, const std::array<std::vector<int>, 2>& switches) {
  const std::vector<int>& theirs = switches.at(static_cast<size_t>(self.next()));
  Nics nics;
  std::vector<int> capacities;
  for (const int segment : switches.at(static_cast<size_t>(self.index()))) {
    nics.push_back(rail(self, segment, kRailMbits));
    nics.back().name = text("eth", nics.size() - 1);
    capacities.push_back(std::find(theirs.begin(), theirs.end(), segment) == theirs.end() ? 0 : kRailMbits);
  }
  checkSpread(self, Network(self, nics), capacities);
}

// SENDRECV does not stripe, so it is NCCL that spreads its channels over the devices.
void givesEachNicADevice(Rank& self) {
  const Network network(self, rails(self, 3));
  int devices = 0;
  CHECK_OK(self.net().devices(devices));
  CHECK_EQ(devices, 3);
  for (int device = 0; device < devices; ++device) {
    CHECK(measureSpread(self, network, 2, device).shares[static_cast<size_t>(device)] >= 1);
  }
}

// Rank k has k + 1 NICs, so every pair of counts from 1 to 4 meets, in both directions.
void connectsEveryPairOfCounts(Rank& self) {
  const Network network(self, rails(self, self.index() + 1));
  for (int sender = 0; sender < self.count(); ++sender) {
    for (int receiver = 0; receiver < self.count(); ++receiver) {
      if (sender == receiver || (self.index() != sender && self.index() != receiver)) continue;
      Comm comm = connectRanks(self, sender, receiver);
      Transfer(comm, mixedMessages()).finish();
    }
  }
}

void usesEightOfNineRails(Rank& self) {
  const Network network(self, rails(self, 9, kRailMbits / 2));
  std::vector capacities(8, kRailMbits / 2);
  capacities.push_back(0);
  checkSpread(self, network, capacities);
}

Nics withAddresses(const Rank& self, std::initializer_list<std::string> addresses) {
  Nics nics = rails(self, static_cast<int>(addresses.size()), kRailMbits);
  for (size_t nic = 0; nic < nics.size(); ++nic) nics[nic].address = std::data(addresses)[nic];
  return nics;
}

void usesIpv6Rails(Rank& self) {
  const int host = self.index() + 1;
  const Network network(self, withAddresses(self, {text("fd77:0::", host, "/64"), text("fd77:1::", host, "/64")}));
  if (variable("WEFT_PROTOCOL") == "rdma") return checkEvenSpread(self, network);
  CHECK(measureSpread(self, network, 2).shares[0] >= 1);
}

// No two hosts share a subnet; a route leads along each rail.
void usesRoutedRails(Rank& self) {
  const int host = self.index();
  const Network network(self, withAddresses(self, {text("10.80.", host, ".1/24"), text("10.81.", host, ".1/24")}));
  shell("ip route add 10.80.0.0/16 dev rail0; ip route add 10.81.0.0/16 dev rail1");
  self.barrier();
  checkEvenSpread(self, network);
}

// What the plugin warns of when it starts. The newest ABI lets it start afresh afterwards.
std::vector<std::string> warningsAtStart() {
  const Log log;
  startNet(kAbiVersions.back());
  return log.warnings();
}

// The kernel sends everything through the first NIC unless it is given a rule for each source address.
void usesRailsInOneSubnet(Rank& self, const std::string& subnet, const char* prefix, bool mended) {
  const auto address = [&](int nic) { return text(subnet, 10 * self.index() + nic + 1, prefix); };
  Nics nics = withAddresses(self, {address(0), address(1), address(2)});
  for (Nic& nic : nics) nic.segment = 0;
  const Network network(self, nics);
  const std::vector<std::string> warnings = warningsAtStart();
  CHECK_EQ(warnings.size(), 2);
  CHECK(contains(warnings[0], "rail1 (") && contains(warnings[0], "would leave by rail0"));
  if (mended) {
    constexpr std::string_view kLead = "as root: ";
    shell("sysctl -qw net.ipv4.conf.all.rp_filter=1");
    for (const std::string& warning : warnings) shell(warning.substr(warning.find(kLead) + kLead.size()));
    CHECK(warningsAtStart().empty());
  }
  self.barrier();
  // Rank 0 counts what leaves, and rank 1 what arrives.
  const Spread spread = measureSpread(self, network, mended ? 12 : 2);
  if (!mended && self.index() == 0) CHECK(spread.shares[0] >= 1);
  if (mended) CHECK(*std::min_element(spread.shares.begin(), spread.shares.end()) > 0.07);
}

void carriesOneHugeMessage(Rank& self, size_t bytes) {
  Comm comm = connectRanks(self, 0, 1);
  const Memory memory(comm, bytes);
  self.barrier();
  Request request = comm.post(memory.whole());
  for (const Seconds start = now(); !request.poll();) CHECK(now() - start < 2 * kPatience);
  CHECK_OK(request.result());
  CHECK_EQ(request.size(), memory.bytes().size());
  CHECK(comm.sends() || memory.holdsMessage());
}

}  // namespace

void addRailScenarios(Scenarios& scenarios) {
  const auto add = [&](const char* name, Mode modes, std::function<void(Rank&)> run, int ranks = 2) {
    scenarios.push_back({text("rails/", name), ranks, modes, std::move(run)});
  };
  const auto rates = [](const std::vector<int>& mbits) { return [=](Rank& self) { followsTheRates(self, mbits); }; };
  const auto wired = [](const std::vector<int>& first, const std::vector<int>& second) {
    return [=](Rank& self) { pairsByReach(self, {first, second}); };
  };
  add("four-equal", AnyRdma, rates({100, 100, 100, 100}));
  add("unequal-rates", AnyRdma, rates({400, 100, 50}));
  add("four-against-three", Rdma, wired({0, 1, 2, 3}, {1, 2, 3}));
  add("three-against-four", Workers, wired({0, 1, 3}, {0, 1, 2, 3}));
  add("another-order", Rdma, wired({0, 1, 2}, {2, 0, 1}));
  add("one-in-common", Rdma, wired({0, 1}, {2, 1}));
  add("every-pair-of-counts", Rdma, connectsEveryPairOfCounts, 4);
  add("device-per-nic", SendRecv, givesEachNicADevice);
  add("nine-nics", Workers, usesEightOfNineRails);
  add("ipv6", AnyProtocol, usesIpv6Rails);
  add("routed", Rdma, usesRoutedRails);
  add("one-subnet", Rdma, [](Rank& self) { usesRailsInOneSubnet(self, "10.77.0.", "/24", false); });
  add("one-subnet-mended", Rdma, [](Rank& self) { usesRailsInOneSubnet(self, "10.77.0.", "/21", true); });
  add("one-subnet-mended-ipv6", Rdma, [](Rank& self) { usesRailsInOneSubnet(self, "fd77::", "/64", true); });
  const auto huge = [](size_t bytes) { return [=](Rank& self) { carriesOneHugeMessage(self, bytes); }; };
  scenarios.push_back({"size/1-gibibyte", 2, Rdma, huge(1024 * kMiB + 1), Load::Heavy});
  scenarios.push_back({"size/130-mebibytes", 2, AnyMode, huge(130 * kMiB - 1)});
}

}  // namespace weft::functional
