// Loads the plugins and connects everything that is to be measured. All ranks do so together.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/bench/contender.h"
#include "cli/bench/report.h"
#include "cli/launch/group.h"
#include "cli/net/collnet.h"
#include "cli/net/memory.h"

namespace weft::cli {

class Lineup {
 public:
  // Takes the options and the hosts from `report`, and enters the plugins and the contenders there.
  Lineup(Group& group, BenchReport& report);

  Result<void> assemble(const std::vector<std::string>& paths);
  [[nodiscard]] Contender& contender(size_t index) const { return *contenders_[index]; }

 private:
  // A contender that has yet to connect.
  struct Entry {
    BenchReport::Contender identity;
    NetPlugin& net;
    std::unique_ptr<CollNet> collNet{};
  };

  Result<void> enterPlugin(const std::string& path);
  Result<void> enterModesOfWeft(const std::string& path);
  Result<NetPlugin*> loadAsListed(const std::string& path);
  Result<NetPlugin*> load(const std::string& path);
  Result<void> enterCollNet(NetPlugin& net, Method method);
  Result<std::unique_ptr<Contender>> connect(Entry& entry);

  Group& group_;
  BenchReport& report_;
  const BenchOptions& options_;
  nccl::Logger logger_;
  Memory memory_;
  std::vector<std::unique_ptr<NetPlugin>> plugins_;
  std::vector<Entry> entries_;
  std::vector<std::unique_ptr<Contender>> contenders_;
};

}  // namespace weft::cli
