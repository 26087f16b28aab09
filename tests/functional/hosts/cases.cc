#include "functional/hosts/cases.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "functional/contract/cases.h"

namespace weft::functional {
namespace {

constexpr std::array<std::string_view, 14> kScenariosForHosts{
    "abort/",
    "collnet/versions/",
    "collnet/group-sizes/",
    "collnet/windows/",
    "collnet/idle-rank/",
    "collnet/threads/",
    "collnet/first-exits/",
    "collnet/last-exits/",
    "collnet/abort/",
    "collnet/calls-differ/",
    "collnet/nested-registrations/",
    "collnet/first-rank-dies/",
    "collnet/last-rank-dies/",
    "collnet/sharing/jobs",
};

int abiOfTurn(int asked, size_t turn) { return asked != 0 ? asked : kAbiVersions[turn % kAbiVersions.size()]; }

void addContract(std::vector<HostCase>& cases, int abi, bool asSendRecv) {
  for (const Cases& group : {connectionCases(), messageCases(), memoryCases()}) {
    for (const Case& chosen : group) {
      if (contains(chosen.name, "many-registrations")) continue;  // a NIC has far fewer to give
      std::vector<int> versions{abiOfTurn(abi, cases.size())};
      if (abi == 0 && chosen.abis == Abis::Each) versions.assign(kAbiVersions.begin(), kAbiVersions.end());
      const auto run = [=](Mail& mail, int rank) {
        Rank outer(mail, rank, 2, versions.back());
        outer.net();  // as in a job whose first communicator outlives the others
        for (const int version : versions) {
          trace(text("on v", version));
          Rank self(mail, rank, 2, version);
          chosen.run(self);
          self.barrier();
        }
      };
      cases.push_back({text("contract/", chosen.name), 2, asSendRecv, false, run});
    }
  }
}

Scenarios scenariosForHosts() {
  Scenarios all;
  for (const auto add :
       {addMidMessageAborts, addCollNetResultScenarios, addCollNetFaultScenarios, addCollNetSharingScenarios}) {
    add(all);
  }
  Scenarios chosen;
  for (const std::string_view prefix : kScenariosForHosts) {
    const auto matches = [&](const Scenario& scenario) { return scenario.name.starts_with(prefix); };
    if (std::ranges::none_of(all, matches)) fail(text("there is no scenario ", prefix));
    std::ranges::copy_if(all, std::back_inserter(chosen), matches);
  }
  return chosen;
}

void addScenarios(std::vector<HostCase>& cases, int abi, bool asSendRecv) {
  for (const Scenario& scenario : scenariosForHosts()) {
    if (asSendRecv && (scenario.modes & SendRecv) == 0) continue;
    const auto run = [scenario, version = abiOfTurn(abi, cases.size())](Mail& mail, int rank) {
      trace(text("on v", version));
      Rank self(mail, rank, scenario.ranks, version);
      scenario.run(self);
    };
    const bool killsARank = contains(scenario.name, "-dies") || contains(scenario.name, "-killed");
    cases.push_back({scenario.name, scenario.ranks, asSendRecv, killsARank, run});
  }
}

}  // namespace

std::vector<HostCase> hostCases(int abi) {
  std::vector<HostCase> cases;
  for (const bool asSendRecv : {false, true}) {
    addContract(cases, abi, asSendRecv);
    addScenarios(cases, abi, asSendRecv);
  }
  for (HostCase& added : cases) added.name += added.asSendRecv ? "/sendrecv" : "/default";
  return cases;
}

}  // namespace weft::functional
