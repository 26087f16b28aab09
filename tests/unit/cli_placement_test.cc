#include <catch2/catch.hpp>
#include <map>

#include "cli/launch/placement.h"

namespace weft::cli {
namespace {

using Environment = std::map<std::string, std::string>;
using Hosts = std::vector<std::string>;

Result<Placement> place(Environment environment, const LaunchOptions& options = {}) {
  return findPlacement(options, [&](const char* name) { return environment[name]; });
}

JobMember memberIn(const Environment& environment, const LaunchOptions& options = {}) {
  return std::get<JobMember>(place(environment, options).value());
}

std::string errorIn(const Environment& environment, const LaunchOptions& options = {}) {
  const auto placement = place(environment, options);
  return placement ? "no error" : placement.error().message;
}

Environment with(Environment changes, const Environment& base) {
  changes.insert(base.begin(), base.end());
  return changes;
}

Environment slurmStep() {
  return {{"SLURM_PROCID", "3"},         {"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_NTASKS", "16"},
          {"SLURM_JOB_ID", "77"},        {"SLURM_STEP_ID", "0"},        {"SLURM_STEP_NODELIST", "n[05-06]"},
          {"SLURM_NODELIST", "n[01-08]"}};
}

TEST_CASE("an address is a host and a port") {
  for (const std::string text : {"node1:7400", "10.0.0.1:1", "[fd00::1]:65535", "[fe80::1%eth0]:80"}) {
    CHECK(CoordinatorAddress::parse(text).value().text() == text);
  }
  CHECK(CoordinatorAddress::parse("[::1]:80").value().hosts == Hosts{"::1"});
  CHECK(CoordinatorAddress::parse("node1").value().text() == "node1:7400");
  for (const std::string bad : {"", ":80", "a:", "a:0", "a:65536", "a:8x", "::1", "fd00::1:80", "[]:80"}) {
    CAPTURE(bad);
    CHECK_FALSE(CoordinatorAddress::parse(bad));
  }
}

TEST_CASE("the first host of a Slurm node list") {
  CHECK(firstSlurmHost("gpu-a") == "gpu-a");
  CHECK(firstSlurmHost("a,b[1-2]") == "a");
  CHECK(firstSlurmHost("gpu-[007-009,12],login") == "gpu-007");
  CHECK(firstSlurmHost("r[2,4]-n[01-16].ib") == "r2-n01.ib");
}

TEST_CASE("without a launcher the ranks are local") {
  CHECK(std::get<LocalJob>(place({}).value()).ranks == 2);
  CHECK(std::get<LocalJob>(place({}, {{}, 5, {}}).value()).ranks == 5);
  const Environment batchScript{{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "16"}, {"ENVIRONMENT", "BATCH"}};
  CHECK(std::holds_alternative<LocalJob>(place(batchScript).value()));
  CHECK(std::holds_alternative<LocalJob>(place({{"SLURM_PROCID", "0"}, {"SLURM_STEP_NUM_TASKS", "1"}}).value()));
}

TEST_CASE("flags override a launcher and must be complete") {
  const JobMember member = memberIn(slurmStep(), {1, 2, "a:5"});
  CHECK(member.rank == 1);
  CHECK(member.ranks == 2);
  CHECK(memberIn(slurmStep(), {{}, {}, "a:5"}).coordinator.text() == "a:5");
  CHECK_THAT(errorIn({}, {1, 2, {}}), Catch::Contains("--coordinator"));
  CHECK_THAT(errorIn({}, {{}, 2, "a:5"}), Catch::Contains("--rank"));
  CHECK_THAT(errorIn({}, {2, 2, "a:5"}), Catch::Contains("not below"));
  CHECK_THAT(errorIn(slurmStep(), {{}, 2, {}}), Catch::Contains("SLURM_STEP_NUM_TASKS=4"));
}

TEST_CASE("srun's ranks meet on the step's first node, at a port of the step's own") {
  const JobMember member = memberIn(slurmStep());
  CHECK(member.rank == 3);
  CHECK(member.ranks == 4);
  CHECK(member.coordinator.hosts == Hosts{"n05"});
  CHECK(member.coordinator.port == memberIn(with({{"SLURM_PROCID", "0"}}, slurmStep())).coordinator.port);
  CHECK(member.coordinator.port != memberIn(with({{"SLURM_STEP_ID", "1"}}, slurmStep())).coordinator.port);
}

TEST_CASE("torchrun's ranks avoid its own port, also under srun") {
  const Environment torchrun =
      with({{"RANK", "9"}, {"WORLD_SIZE", "32"}, {"MASTER_ADDR", "head"}, {"MASTER_PORT", "29500"}}, slurmStep());
  const JobMember member = memberIn(torchrun);
  CHECK(member.rank == 9);
  CHECK(member.coordinator.hosts == Hosts{"head"});
  CHECK(member.coordinator.port != 29500);
  CHECK_THAT(errorIn(with({{"RANK", "32"}}, torchrun)), Catch::Contains("RANK is '32'"));
}

TEST_CASE("Open MPI's ranks meet where mpirun is") {
  const std::string mpirun = "17.0;tcp://10.0.0.1,10.1.0.1:4000;tcp6://[fd00::1]:4001";
  const Environment bare{{"OMPI_COMM_WORLD_RANK", "1"}, {"OMPI_COMM_WORLD_SIZE", "2"}};
  const Environment remote =
      with({{"OMPI_MCA_orte_hnp_uri", mpirun}, {"OMPI_MCA_orte_local_daemon_uri", "17.1;tcp://10.0.0.2:4000"}}, bare);
  CHECK(memberIn(remote).coordinator.hosts == Hosts{"10.0.0.1", "10.1.0.1", "fd00::1"});
  CHECK(memberIn(with({{"OMPI_COMM_WORLD_LOCAL_SIZE", "2"}}, remote)).coordinator.hosts == Hosts{"127.0.0.1"});
  CHECK(memberIn(with(bare, slurmStep())).coordinator.hosts == Hosts{"n01"});
  CHECK_THAT(errorIn(with({{"OMPI_COMM_WORLD_RANK", "0"}}, remote)), Catch::Contains("pass --coordinator"));
  CHECK(memberIn(with({{"PMIX_NAMESPACE", "prterun-login-7@1"}}, bare)).asksPmix);
  CHECK_THAT(errorIn(bare), Catch::Contains("pass --coordinator"));
}

TEST_CASE("Open MPI's rank 0 may be on the first host after mpirun's") {
  const Environment job{{"OMPI_COMM_WORLD_RANK", "0"},
                        {"OMPI_COMM_WORLD_SIZE", "4"},
                        {"OMPI_MCA_orte_hnp_uri", "17.0;tcp://10.0.0.9:4000"},
                        {"OMPI_MCA_orte_local_daemon_uri", "17.1;tcp://10.0.0.1:4000"},
                        {"OMPI_MCA_orte_node_regex", "login,gpu[2:7-9,12]-ib@0(5)"}};
  CHECK(memberIn(job).coordinator.hosts == Hosts{"gpu07-ib"});
  CHECK(memberIn(with({{"OMPI_COMM_WORLD_RANK", "1"}}, job)).coordinator.hosts == Hosts{"10.0.0.9", "gpu07-ib"});
  CHECK_THAT(errorIn(with({{"OMPI_MCA_orte_local_daemon_uri", "17.2;tcp://10.0.0.2:4000"}}, job)),
             Catch::Contains("pass --coordinator"));
  CHECK(secondOpenMpiHost("node[1:2],[2:10].77.0.2,[2:10].77.0.1@0(3)") == "10.77.0.2");
  CHECK(secondOpenMpiHost("node[3:9-12]@0(4)") == "node010");
  CHECK(secondOpenMpiHost("node[1:4,1-3]@0(4)") == "node1");
  CHECK(secondOpenMpiHost("a,b,c@0(3)") == "b");
  CHECK(secondOpenMpiHost("alone@0(1)").empty());
}

TEST_CASE("MPICH's ranks ask the launcher, but srun's need not") {
  const Environment pmi = with({{"PMI_RANK", "1"}, {"PMI_SIZE", "8"}, {"PMI_FD", "6"}}, slurmStep());
  CHECK_FALSE(memberIn(pmi).pmiDescriptor);
  const JobMember member = memberIn(with({{"MPI_LOCALNRANKS", "2"}}, pmi));
  CHECK(member.ranks == 8);
  CHECK(member.pmiDescriptor == 6);
}

}  // namespace
}  // namespace weft::cli
