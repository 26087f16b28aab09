// The text that is attached to a bug report: the hosts, each step's result, and the output of those that failed.
#pragma once

#include <string>

#include "functional/hosts/step.h"

namespace weft::hosts {

class Report {
 public:
  explicit Report(std::string path) : path_(std::move(path)) {}

  // Each returns the line that it added to the results.
  std::string add(const std::string& name, const Outcomes& outcomes, cli::Seconds took, bool showsOutput);
  std::string addNotRun(const std::string& name, const std::string& why);

  [[nodiscard]] bool passed() const { return failed_ == 0 && notRun_ == 0; }
  [[nodiscard]] std::string summary() const;
  // After every step, so that a run that is interrupted leaves what it had found.
  [[nodiscard]] Result<void> save(bool finished) const;

 private:
  std::string path_;
  std::string results_;
  std::string outputs_;
  std::string failures_;
  int passed_ = 0;
  int failed_ = 0;
  int notRun_ = 0;
};

}  // namespace weft::hosts
