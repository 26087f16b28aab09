#include <algorithm>
#include <catch2/catch.hpp>
#include <set>

#include "base/text.h"
#include "cli/check/report.h"

namespace weft::cli {
namespace {

using Texts = std::vector<std::string>;

// Hosts whose links have a rate each, zero for a dead one. A trial runs at the lower of two.
struct Cluster {
  Cluster(int hosts, size_t rails) : rates(rails, std::vector(static_cast<size_t>(hosts), 100.0)) {
    for (int rank = 0; rank < hosts; ++rank) {
      names.push_back({base::format("h{}", rank)});
      for (size_t rail = 0; rail < rails; ++rail) {
        nics[rank].push_back({base::format("eth{}", rail), base::format("10.0.{}.0/24", rail), 100'000});
      }
    }
  }

  [[nodiscard]] Trial trial(size_t rail, RankPair pair) const {
    const double gbit =
        std::min(rates[rail][static_cast<size_t>(pair.first)], rates[rail][static_cast<size_t>(pair.second)]);
    return {pair, gbit, gbit == 0 || pair == brokenPath ? "no answer" : ""};
  }

  Texts faults() {
    TrialResults results(findRails(nics), 0.7);
    for (bool tried = true; std::exchange(tried, false); rounds += tried ? 1 : 0) {
      REQUIRE(rounds < 20);
      for (size_t rail = 0; rail < rates.size(); ++rail) {
        std::set<int> busy;
        for (const RankPair& pair : results.nextPairs(rail)) {
          tried = true;
          REQUIRE((busy.insert(pair.first).second && busy.insert(pair.second).second));
          results.record(rail, trial(rail, pair));
        }
      }
    }
    report = buildReport(names, results);
    Texts found;
    for (const auto& fault : report.faults)
      found.push_back(base::format("{} {} {}", fault.kind, fault.rank, fault.nic));
    std::sort(found.begin(), found.end());
    return found;
  }

  std::vector<std::vector<double>> rates;  // by rail and rank
  std::map<int, std::vector<NicInfo>> nics;
  std::vector<CheckReport::Host> names;
  RankPair brokenPath{-1, -1};
  int rounds = 0;
  CheckReport report;
};

TEST_CASE("a healthy cluster takes two rounds, or three if one host must sit out") {
  for (const int hosts : {3, 4, 5, 6, 16, 17, 1000}) {
    CAPTURE(hosts);
    Cluster cluster(hosts, 1);
    CHECK(cluster.faults().empty());
    CHECK(cluster.rounds <= 3);
    for (const auto& host : cluster.report.hosts) REQUIRE(host.nics[0].status == "ok");
  }
}

TEST_CASE("a slow link and a dead one are named alone, wherever they are") {
  for (const size_t hosts : {4U, 5U, 6U, 7U, 16U}) {
    for (size_t slow = 0; slow < hosts; ++slow) {
      for (size_t dead = 0; dead < hosts; ++dead) {
        if (slow == dead) continue;
        CAPTURE(hosts, slow, dead);
        Cluster cluster(static_cast<int>(hosts), 1);
        cluster.rates[0][slow] = 50;
        cluster.rates[0][dead] = 0;
        REQUIRE(cluster.faults() == Texts{base::format("dead {} eth0", dead), base::format("slow {} eth0", slow)});
      }
    }
  }
}

TEST_CASE("three hosts are enough to tell which end is bad") {
  for (size_t bad = 0; bad < 3; ++bad) {
    for (const double rate : {0.0, 30.0}) {
      Cluster cluster(3, 1);
      cluster.rates[0][bad] = rate;
      CHECK(cluster.faults() == Texts{base::format("{} {} eth0", rate == 0 ? "dead" : "slow", bad)});
    }
  }
}

TEST_CASE("of two hosts both ends are named, with a caveat") {
  Cluster cluster(2, 3);
  cluster.rates[1][0] = 20;
  CHECK(cluster.faults() == Texts{"slow 0 eth1", "slow 1 eth1"});
  CHECK_THAT(cluster.report.faults[0].message, Catch::Contains("may lie elsewhere"));
}

TEST_CASE("a rail that claims less is not compared with the others") {
  Cluster cluster(4, 3);
  cluster.rates[2].assign(4, 10);
  for (auto& [rank, nics] : cluster.nics) nics[2].speedMbps = 10'000;
  CHECK(cluster.faults().empty());
}

TEST_CASE("a failure between good NICs is not forgotten") {
  Cluster cluster(8, 1);
  cluster.brokenPath = {1, 5};
  CHECK(cluster.faults() == Texts{"path 1 eth0"});
}

TEST_CASE("a missing NIC is found by subnet or by name, and does not shift the others") {
  for (const bool oneSubnet : {false, true}) {
    Cluster cluster(4, 3);
    for (auto& [rank, nics] : cluster.nics) {
      for (NicInfo& nic : nics) nic.subnet = oneSubnet ? "10.0.0.0/8" : nic.subnet;
    }
    if (!oneSubnet) cluster.nics[3][0].name = "odd";
    cluster.nics[2].erase(cluster.nics[2].begin() + 1);
    CHECK(cluster.faults() == Texts{"missing 2 eth1"});
    CHECK(cluster.report.hosts[2].nics[2].name == "eth2");
  }
}

}  // namespace
}  // namespace weft::cli
