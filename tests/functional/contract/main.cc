// Runs the contract cases under mpirun, with the settings of its environment.
#include <mpi.h>

#include <cstdio>

#include "functional/contract/cases.h"
#include "functional/harness/network.h"
#include "functional/harness/options.h"
#include "functional/one_sided/cases.h"

namespace weft::functional {
namespace {

// MPI's blocking calls spin, which would take the cores from the plugin.
class MpiMail final : public Mail {
 public:
  void send(int to, std::span<const std::byte> message) override {
    MPI_Bsend(message.data(), static_cast<int>(message.size()), MPI_BYTE, to, 0, MPI_COMM_WORLD);
  }

  void receive(int from, std::span<std::byte> message) override {
    waitFor("another rank", [&] {
      int arrived = 0;
      MPI_Iprobe(from, 0, MPI_COMM_WORLD, &arrived, MPI_STATUS_IGNORE);
      return arrived != 0;
    });
    MPI_Recv(message.data(), static_cast<int>(message.size()), MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
};

struct Selection {
  Cases net;
  std::vector<TeamCase> oneSided;  // only those that a pattern names
};

std::string nameOf(const TeamCase& teamCase) { return text("one-sided/", teamCase.name); }

Selection selectCases(const Options& options) {
  Selection selected;
  std::vector<std::string> names;
  for (const Cases& cases : {connectionCases(), messageCases(), memoryCases()}) {
    for (const Case& candidate : cases) {
      names.emplace_back(candidate.name);
      if (options.selects(candidate.name)) selected.net.push_back(candidate);
    }
  }
  for (const TeamCase& candidate : teamCases()) {
    names.push_back(nameOf(candidate));
    const bool allowed = options.list || !options.patterns.empty();
    if (allowed && options.selects(names.back())) selected.oneSided.push_back(candidate);
  }
  options.checkEachPatternMatches(names);
  if (selected.net.empty() && selected.oneSided.empty()) fail("no case has such a name");
  return selected;
}

void runCase(const Case& chosen, Rank self) {
  const Seconds start = now();
  chosen.run(self);
  self.barrier();
  if (self.index() == 0) trace(text("passed ", chosen.name, " on v", self.abi(), " in ", now() - start, " s"));
}

// They share a comm, as the operations of a job do.
void runOneSided(const std::vector<TeamCase>& cases, Rank self) {
  OneSidedPlugin plugin(self);
  plugin.table->checkDevicesAreThoseOf(*plugin.net);
  Team team(self, plugin);
  for (const TeamCase& chosen : cases) {
    if (self.abi() < chosen.firstAbi) continue;
    const Seconds start = now();
    runTeamCase(chosen, team);
    if (self.index() == 0) trace(text("passed ", nameOf(chosen), " on v", self.abi(), " in ", now() - start, " s"));
  }
}

void runAll(const Options& options, const Selection& cases) {
  int index = 0;
  int count = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &index);
  MPI_Comm_size(MPI_COMM_WORLD, &count);
  setOutputRank(index);
  MpiMail mail;
  Rank self(mail, index, count, kAbiVersions.back());

  std::unique_ptr<Network> network;
  if (options.rails > 0) {
    network = std::make_unique<Network>(self, rails(self, options.rails));
  } else if (variable("WEFT_NICS").empty()) {
    setVariable("WEFT_NICS", "lo");
  }
  if (!cases.oneSided.empty()) setVariable("WEFT_ONE_SIDED", "on");  // before any thread reads the environment
  self.net();  // as in a job whose first communicator outlives the others

  size_t turn = static_cast<size_t>(count) + static_cast<size_t>(options.rails);
  for (const Case& chosen : cases.net) {
    if (index == 0) trace(text("running ", chosen.name));
    if (options.abi != 0) {
      runCase(chosen, Rank(mail, index, count, options.abi));
    } else if (chosen.abis == Abis::One) {
      runCase(chosen, Rank(mail, index, count, kAbiVersions[turn++ % kAbiVersions.size()]));
    } else {
      for (const int abi : kAbiVersions) runCase(chosen, Rank(mail, index, count, abi));
    }
  }
  if (cases.oneSided.empty()) return;
  if (options.abi != 0) return runOneSided(cases.oneSided, Rank(mail, index, count, options.abi));
  for (const int abi : kOneSidedAbis) runOneSided(cases.oneSided, Rank(mail, index, count, abi));
}

}  // namespace
}  // namespace weft::functional

int main(int argc, char** argv) {
  using namespace weft::functional;
  const Options options = parseOptions({argv, static_cast<size_t>(argc)});
  const Selection cases = selectCases(options);
  if (options.list) {
    for (const Case& listed : cases.net) std::puts(listed.name);
    for (const TeamCase& listed : cases.oneSided) std::puts(nameOf(listed).c_str());
    return 0;
  }
  std::vector<char> outbox(size_t{64} * 1024);
  int threadSupport = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threadSupport);
  MPI_Buffer_attach(outbox.data(), static_cast<int>(outbox.size()));
  runAll(options, cases);
  MPI_Finalize();
  return 0;
}
