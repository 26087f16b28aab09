#include "host/cpu_share.h"

#include <sched.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstddef>

#include "base/file.h"
#include "base/text.h"

namespace weft::host {
namespace {

constexpr std::string_view kRankPrefix = "weft-rank-";

// Zero for anything but a positive number, such as "max" and "-1", which mean no quota.
size_t parseCount(std::string_view text) {
  size_t count = 0;
  std::from_chars(text.data(), text.data() + text.size(), count);
  return count;
}

std::optional<size_t> quotaOf(const std::string& folder, bool unified) {
  const std::string text =
      unified ? base::readFile(folder + "/cpu.max")
              : base::readFile(folder + "/cpu.cfs_quota_us") + " " + base::readFile(folder + "/cpu.cfs_period_us");
  const std::vector<std::string_view> fields = base::split(text, ' ');
  if (fields.size() != 2) return std::nullopt;
  const size_t quota = parseCount(fields[0]);
  const size_t period = parseCount(fields[1]);
  if (quota == 0 || period == 0) return std::nullopt;
  return (quota + period - 1) / period;
}

size_t occurrences(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + part.size())) ++count;
  return count;
}

std::string namePrefix(uint64_t maskHash) { return base::format("{}{:016x}-", kRankPrefix, maskHash); }

}  // namespace

CpuMask processAffinity() {
  CpuMask mask{};
  if (sched_getaffinity(getpid(), sizeof mask, reinterpret_cast<cpu_set_t*>(mask.data())) != 0) mask.fill(~uint64_t{0});
  return mask;
}

size_t cpuShare(const CpuBudget& budget) {
  return std::min(budget.ownCpus / std::max<size_t>(budget.ranksWithMask, 1),
                  budget.hostCpus / std::max<size_t>(budget.ranks, 1));
}

size_t defaultWorkerCount(const CpuBudget& budget, uint32_t deviceSpeedMbps) {
  constexpr size_t kReservedCpus = 2;        // for the application and for NCCL's proxy thread
  constexpr size_t kMbpsPerWorker = 25'000;  // about what one core copies through TCP
  // Virtual NICs report speeds far below what they carry, and an idle worker costs nothing.
  const size_t useful = std::clamp<size_t>(deviceSpeedMbps / kMbpsPerWorker, 6, 8);
  const size_t share = cpuShare(budget);
  return std::min(share - std::min(share, kReservedCpus), useful);
}

std::optional<size_t> cgroupCpuQuota(std::string_view membership, const std::string& mountPoint) {
  std::optional<size_t> tightest;
  for (const std::string_view line : base::split(membership, '\n')) {  // "id:controllers:path"
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const std::vector<std::string_view> controllers = base::split(line.substr(first + 1, second - first - 1), ',');
    const bool unified = controllers.empty();
    if (!unified && std::find(controllers.begin(), controllers.end(), "cpu") == controllers.end()) continue;

    // Check every level from the top. In a container only the top may exist, as the mount starts at its own cgroup.
    std::string folder = unified ? mountPoint : mountPoint + "/cpu";
    std::vector<std::string_view> steps = base::split(line.substr(second + 1), '/');
    steps.insert(steps.begin(), ".");
    for (const std::string_view step : steps) {
      folder.append("/").append(step);
      if (const auto quota = quotaOf(folder, unified)) tightest = std::min(*quota, tightest.value_or(*quota));
    }
  }
  return tightest;
}

RankPresence::RankPresence(fabric::Entropy& entropy)
    : socket_(Descriptor::open([] { return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); })) {
  const CpuMask mask = processAffinity();
  maskHash_ = std::hash<std::string_view>()({reinterpret_cast<const char*>(mask.data()), sizeof mask});

  const std::string name = base::format("{}{:016x}", namePrefix(maskHash_), entropy.next());
  sockaddr_un address{AF_UNIX, {}};
  name.copy(address.sun_path + 1, name.size());  // a leading zero makes it abstract
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  if (bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), size) != 0) socket_.close();
}

CpuBudget RankPresence::measure() const {
  CpuBudget budget;
  budget.hostCpus = static_cast<size_t>(std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L));
  if (const auto quota = cgroupCpuQuota(base::readFile("/proc/self/cgroup"), "/sys/fs/cgroup")) {
    budget.hostCpus = std::min(budget.hostCpus, *quota);
  }
  budget.ownCpus = 0;
  for (const uint64_t word : processAffinity()) budget.ownCpus += static_cast<size_t>(std::popcount(word));

  const std::string sockets = base::readFile("/proc/net/unix");
  budget.ranks = std::max<size_t>(occurrences(sockets, base::format("@{}", kRankPrefix)), 1);
  budget.ranksWithMask = std::max<size_t>(occurrences(sockets, base::format("@{}", namePrefix(maskHash_))), 1);
  return budget;
}

}  // namespace weft::host
