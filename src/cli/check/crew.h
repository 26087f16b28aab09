// All hosts, as rank 0 commands them. One that does not answer in time is given up, and the rest go on.
#pragma once

#include <map>
#include <string>

#include "cli/check/agent.h"
#include "cli/check/options.h"
#include "cli/launch/star.h"

namespace weft::cli {

class Crew {
 public:
  Crew(Star star, const CheckOptions& options);

  // All work at once. Both go by rank; a host that is lost has no answer.
  std::map<int, Answer> command(const std::map<int, Order>& orders);
  // `faults` goes by rank.
  void dismiss(const std::map<int, std::string>& faults);

  // Why, by rank.
  [[nodiscard]] const std::map<int, std::string>& lost() const { return lost_; }

 private:
  [[nodiscard]] Order orderFor(int rank, const std::map<int, Order>& orders) const;

  Star star_;
  const CheckOptions& options_;
  Agent own_;
  std::map<int, std::string> lost_;
};

}  // namespace weft::cli
