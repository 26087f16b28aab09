#include "stats/identity.h"

#include <charconv>
#include <initializer_list>

#include "base/file.h"
#include "base/text.h"

namespace weft::stats {
namespace {

constexpr size_t kLongestJobInALine = 64;

std::string bounded(std::string_view text) { return std::string(text.substr(0, Identity::kLongestText)); }

// Launchers nest. The outermost names the job, since that is the name in the queue.
std::string jobIn(const base::Environment& environment) {
  for (const char* name : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE"}) {
    const std::string_view job = base::lookUp(environment, name);
    if (!job.empty() && job != "none") return bounded(job);  // "none" is torchrun's default
  }
  // In pods, only the address of PyTorch's rendezvous is the same in all ranks.
  const std::string_view master = base::lookUp(environment, "MASTER_ADDR");
  const std::string_view port = base::lookUp(environment, "MASTER_PORT");
  return bounded(master.empty() || port.empty() ? std::string(master) : base::format("{}:{}", master, port));
}

// The innermost launcher names the rank: what torchrun starts inherits the task number that srun gave torchrun.
uint32_t rankIn(const base::Environment& environment) {
  // A batch script has task number 0, and so has everything that it starts without srun.
  const bool isBatchScript =
      base::lookUp(environment, "ENVIRONMENT") == "BATCH" && base::lookUp(environment, "SLURM_STEP_ID").empty();
  for (const std::string_view name :
       {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "SLURM_PROCID"}) {
    const std::string_view text = base::lookUp(environment, name);
    if (text.empty() || (isBatchScript && name == "SLURM_PROCID")) continue;
    uint32_t rank = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), rank);
    if (error == std::errc() && end == text.end()) return rank;
  }
  return Identity::kNoRank;
}

}  // namespace

std::string Identity::describeProcess() const {
  if (isAggregator) return "aggregator";
  if (!hasRank() && pid == 0) return {};
  const std::string process = hasRank() ? base::format("rank {}", rank) : base::format("pid {}", pid);
  return job.empty() ? process
                     : base::format("{} of job {}", process, base::printable(job.substr(0, kLongestJobInALine)));
}

std::string Identity::describe() const {
  const std::string process = describeProcess();
  return base::format("{} on {}", process.empty() ? "a process" : process, base::printable(host));
}

Identity identifyByLauncher(const base::Environment& environment) {
  Identity identity;
  identity.job = jobIn(environment);
  identity.rank = rankIn(environment);
  return identity;
}

// With the host's network, HOSTNAME is the node's name. The two POD_ variables are the usual ones of the downward API.
Pod identifyPod(const base::Environment& environment) {
  if (base::lookUp(environment, "KUBERNETES_SERVICE_HOST").empty()) return {};
  Pod pod{bounded(base::lookUp(environment, "POD_NAME")), bounded(base::lookUp(environment, "POD_NAMESPACE"))};
  if (pod.name.empty()) pod.name = bounded(base::lookUp(environment, "HOSTNAME"));
  if (pod.inNamespace.empty()) {
    pod.inNamespace = bounded(base::trim(base::readFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")));
  }
  return pod;
}

}  // namespace weft::stats
