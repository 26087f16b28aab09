// Loads the plugins and connects everything that is to be measured. All ranks do so together.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/bench/candidate.h"
#include "cli/bench/collective/workload.h"
#include "cli/bench/report.h"
#include "cli/net/connection.h"

namespace weft::cli {

class BenchSetup {
 public:
  // Takes the options and the hosts from `report`, and adds the plugins and the candidates to it.
  BenchSetup(RankGroup& group, BenchReport& report);

  Result<void> connect(const std::vector<std::string>& pluginPaths);
  [[nodiscard]] Candidate& candidate(size_t index) const { return *candidates_[index]; }

 private:
  Result<std::shared_ptr<Gpu>> startGpu(const std::string& pluginPath) const;
  Result<void> allocateMemory(const Result<std::shared_ptr<Gpu>>& gpu);
  Result<void> showWarningsOnce();
  Result<void> addPlugin(const std::string& path);
  Result<void> addModesOfWeft(const std::string& path);
  Result<void> addNet(const std::string& path);
  Result<void> addCollNet(Method method);
  void addCollectives(Method method, std::unique_ptr<Algorithm> algorithm);

  RankGroup& group_;
  BenchReport& report_;
  const BenchOptions& options_;
  nccl::Logger logger_;
  Memory memory_;
  std::vector<std::unique_ptr<NetPlugin>> plugins_;
  std::vector<std::unique_ptr<Candidate>> candidates_;  // in the order of BenchReport::candidates
};

}  // namespace weft::cli
