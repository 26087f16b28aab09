#include <algorithm>
#include <barrier>
#include <cstdio>
#include <ctime>

#include "base/text.h"
#include "cli/clock.h"
#include "cli/numbers.h"
#include "gpu/copies.h"
#include "gpu/modes.h"
#include "gpu/rank.h"

namespace weft::gpu {
namespace {

constexpr double kSecondsPerSize = 0.2;

double cpuSeconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

// Copying and allocating can wait for another rank's kernel, which may be waiting for this rank. So all ranks wait at a
// barrier between such work and a collective.
class Timing {
 public:
  Timing(const Job& job, const Series& series)
      : ranks_(job.ranks), barrier_(job.ranks), callerCpu_(static_cast<size_t>(job.ranks)) {
    for (const Collective collective : series.collectives) {
      for (const Values values : series.values) {
        for (const size_t bytes : series.sizes) add(collective, values, bytes);
      }
    }
  }

  void runRank(const std::string& libnccl, int rank) {
    Rank self(libnccl, rank, ranks_, capacity_);
    if (rank == 0) id_ = self.makeId();
    barrier_.arrive_and_wait();
    self.join(id_, self.defaultConfig());
    for (const Operation& operation : operations_) measure(self, rank, operation);
    barrier_.arrive_and_wait();
  }

 private:
  void add(Collective collective, Values values, size_t bytes) {
    Operation operation{collective, ranks_, 1, static_cast<uint32_t>(operations_.size()), values};
    operation.count = std::max<size_t>(bytes / sizeof(Element) / operation.inputCount(), 1);
    capacity_ = std::max({capacity_, operation.inputCount(), operation.outputCount()});
    operations_.push_back(operation);
  }

  double timeOnce(Rank& self, const Operation& operation) {
    barrier_.arrive_and_wait();
    const cli::Stopwatch clock;
    self.launch(operation);
    self.wait();
    return clock.elapsed().count();
  }

  void measure(Rank& self, int rank, const Operation& operation) {
    self.prepare(operation);
    timeOnce(self, operation);  // it may have to connect
    const double once = timeOnce(self, operation);
    if (rank == 0) iterations_ = static_cast<size_t>(std::clamp(kSecondsPerSize / once, 3.0, 1001.0));
    barrier_.arrive_and_wait();
    self.spoilOutput(operation);
    std::vector<double> times(iterations_);
    barrier_.arrive_and_wait();

    const cli::Stopwatch wall;
    const double processStart = cpuSeconds(CLOCK_PROCESS_CPUTIME_ID);
    const double threadStart = cpuSeconds(CLOCK_THREAD_CPUTIME_ID);
    for (double& time : times) time = timeOnce(self, operation);
    callerCpu_[static_cast<size_t>(rank)] = cpuSeconds(CLOCK_THREAD_CPUTIME_ID) - threadStart;
    barrier_.arrive_and_wait();
    const double processCpu = cpuSeconds(CLOCK_PROCESS_CPUTIME_ID) - processStart;
    const double wallSeconds = wall.elapsed().count();

    self.verify(operation);
    barrier_.arrive_and_wait();
    if (rank == 0) print(operation, times, processCpu, wallSeconds);
  }

  // The callers spin while they wait for the GPU; what is left of the CPU time is NCCL's proxies and the plugin.
  void print(const Operation& operation, const std::vector<double>& times, double processCpu,
             double wallSeconds) const {
    const size_t bytes = operation.inputCount() * sizeof(Element);
    const double gigabytes = static_cast<double>(bytes) * 1e-9;
    const double allGigabytes = gigabytes * static_cast<double>(times.size());
    const double seconds = cli::median(times);
    const double networkCpu = processCpu - cli::mean(callerCpu_) * ranks_;
    std::puts(
        base::format(
            R"({{"collective": "{}", "values": "{}", "ranks": {}, "bytes": {}, "median_us": {:.1f}, "gb_s": {:.4g}, )"
            R"("cpu_s_per_gb": {:.4g}, "network_cpu_s_per_gb": {:.4g}, "cores": {:.2f}}})",
            operation.name(), kValuesNames[static_cast<size_t>(operation.values)], ranks_, bytes, seconds * 1e6,
            gigabytes / seconds, processCpu / allGigabytes, networkCpu / allGigabytes,
            networkCpu / wallSeconds / ranks_)
            .c_str());
    std::fflush(stdout);
  }

  int ranks_;
  std::barrier<> barrier_;
  std::vector<double> callerCpu_;  // by rank
  std::vector<Operation> operations_;
  size_t capacity_ = 0;
  size_t iterations_ = 0;
  ncclUniqueId id_{};
};

}  // namespace

void timeCollectives(const Job& job, const Series& series) {
  Timing timing(job, series);
  runRanksAsThreads(job, [&](const std::string& libnccl, int rank) { timing.runRank(libnccl, rank); });
}

}  // namespace weft::gpu
