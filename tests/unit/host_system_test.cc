#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "host/cpu_share.h"
#include "host/system.h"
#include "unit/system_support.h"

namespace weft::test {
namespace {

TEST_CASE("workers take this rank's share of the CPUs, less two") {
  const auto workers = [](host::CpuBudget budget, uint32_t mbps = 10000) {
    return host::defaultWorkerCount(budget, mbps);
  };
  CHECK(workers({2, 2, 1, 1}) == 0);
  CHECK(workers({1, 1, 4, 4}) == 0);
  CHECK(workers({16, 16, 2, 2}) == 6);
  CHECK(workers({16, 16, 4, 4}) == 2);
  CHECK(workers({3, 64, 8, 1}) == 1);   // pinned to a few CPUs of its own
  CHECK(workers({12, 96, 8, 4}) == 1);  // four ranks on one small mask
  CHECK(workers({96, 6, 2, 2}) == 1);   // under a quota
  CHECK(workers({96, 96, 2, 2}, 175000) == 7);
  CHECK(workers({96, 96, 2, 2}, 800000) == 8);
}

TEST_CASE("the tightest cgroup quota counts") {
  std::string root = std::filesystem::temp_directory_path() / "weft-cgroup-XXXXXX";
  REQUIRE(mkdtemp(root.data()) != nullptr);
  const auto write = [&](const std::string& path, const char* text) {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text;
  };
  write("/job/cpu.max", "250000 100000\n");
  write("/job/step/cpu.max", "max 100000\n");
  write("/cpu/cpu.cfs_quota_us", "600000\n");
  write("/cpu/cpu.cfs_period_us", "100000\n");
  write("/cpu/free/cpu.cfs_quota_us", "-1\n");
  write("/cpu/free/cpu.cfs_period_us", "100000\n");

  CHECK(host::cgroupCpuQuota("0::/job/step\n", root) == 3U);
  CHECK(host::cgroupCpuQuota("5:cpuset:/job\n4:cpu,cpuacct:/free\n", root) == 6U);
  CHECK(host::cgroupCpuQuota("4:cpu:/outside/this/container\n", root) == 6U);
  CHECK_FALSE(host::cgroupCpuQuota("0::/\nnonsense\n", root));
  std::filesystem::remove_all(root);
}

// Other tests may run beside this one, so only lower bounds hold.
TEST_CASE("ranks count one another") {
  host::SystemEntropy entropy;
  const host::RankPresence first(entropy);
  const host::RankPresence second(entropy);
  const host::RankPresence third(entropy);
  const host::CpuBudget budget = first.measure();
  CHECK(budget.ranksWithMask >= 3);
  CHECK(budget.ranks >= budget.ranksWithMask);
  CHECK(budget.ownCpus >= 1);
}

TEST_CASE("entropy does not repeat, even across a fork") {
  host::SystemEntropy entropy;
  std::set<uint64_t> seen;
  while (seen.size() < 100) REQUIRE(seen.insert(entropy.next()).second);

  std::array<int, 2> channel{};
  REQUIRE(pipe(channel.data()) == 0);
  const pid_t child = fork();
  const uint64_t own = entropy.next();
  if (child == 0) _exit(write(channel[1], &own, sizeof own) > 0 ? 0 : 1);
  uint64_t childs = own;
  CHECK(read(channel[0], &childs, sizeof childs) > 0);
  CHECK(childs != own);
  waitpid(child, nullptr, 0);
  for (const int end : channel) close(end);
}

}  // namespace
}  // namespace weft::test
