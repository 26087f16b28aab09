#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "gpu/die.h"
#include "gpu/modes.h"
#include "gpu/rank.h"

namespace weft::gpu {
namespace {

// From those that NCCL sends with its LL protocol, across the plugin's eager limit, to many stripes and chunks.
constexpr std::array<size_t, 10> kCounts{1, 3, 256, 1021, 4096, 8193, 32771, 262144, 1000003, 2097152};
constexpr int kRoundsPerCount = 3;
constexpr std::chrono::seconds kIdLimit{60};

void publishId(const ncclUniqueId& id, const std::string& path) {
  const std::string draft = path + ".draft";
  std::ofstream file(draft, std::ios::binary);
  file.write(id.internal, sizeof id.internal);
  file.close();
  if (!file || std::rename(draft.c_str(), path.c_str()) != 0) die("cannot write {}", path);
}

ncclUniqueId awaitId(const std::string& path) {
  const auto deadline = std::chrono::steady_clock::now() + kIdLimit;
  ncclUniqueId id{};
  while (!std::ifstream(path, std::ios::binary).read(id.internal, sizeof id.internal)) {
    if (std::chrono::steady_clock::now() > deadline) die("rank 0 did not write {}", path);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return id;
}

}  // namespace

void checkCollectives(const Job& job, int rank) {
  setenv("NCCL_HOSTID", base::format("host{}", rank).c_str(), 1);
  Rank self(job.libnccl, rank, job.ranks, kCounts.back() * static_cast<size_t>(job.ranks));
  const std::string idPath = job.folder + "/id";
  if (rank == 0) publishId(self.makeId(), idPath);
  self.join(awaitId(idPath));

  uint32_t round = 0;
  for (size_t kind = 0; kind < kCollectiveNames.size(); ++kind) {
    for (const size_t count : kCounts) {
      for (int i = 0; i < kRoundsPerCount; ++i) {
        const Operation operation{static_cast<Collective>(kind), job.ranks, count, ++round};
        self.prepare(operation);
        self.launch(operation);
        self.waitOrReportError();
        self.verify(operation);
      }
    }
    std::puts(base::format("rank {}: {} is right", rank, kCollectiveNames[kind]).c_str());
    std::fflush(stdout);
  }
}

}  // namespace weft::gpu
