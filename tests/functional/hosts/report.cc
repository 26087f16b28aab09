#include "functional/hosts/report.h"

#include <cerrno>
#include <cstdio>

#include "base/text.h"
#include "base/try.h"
#include "base/version.h"

namespace weft::hosts {
namespace {

// Indented, so that Markdown shows it as it is.
std::string indented(std::string_view text) {
  std::string block;
  for (size_t end = 0; !text.empty(); text.remove_prefix(std::min(end + 1, text.size()))) {
    end = std::min(text.find('\n'), text.size());
    block += base::format("    {}\n", base::printable(text.substr(0, end)));
  }
  return block;
}

std::string sectionOf(const std::string& name, const Outcomes& outcomes) {
  std::string section;
  for (size_t host = 0; host < outcomes.size(); ++host) {
    const auto& [failure, output] = outcomes.at(host);
    if (failure.empty() && output.empty()) continue;
    section += base::format("\n### {} on host {}\n\n{}{}", name, host, indented(output), indented(failure));
  }
  return section;
}

}  // namespace

std::string Report::add(const std::string& name, const Outcomes& outcomes, cli::Seconds took, bool showsOutput) {
  const std::string& failure = outcomes[0].failure.empty() ? outcomes[1].failure : outcomes[0].failure;
  ++(failure.empty() ? passed_ : failed_);
  if (showsOutput || !failure.empty()) (showsOutput ? outputs_ : failures_) += sectionOf(name, outcomes);
  std::string line = base::format("{:<7} {} in {:.1f} s{}{}", failure.empty() ? "passed" : "FAILED", name, took.count(),
                                  failure.empty() ? "" : ": ", base::printable(failure));
  results_ += indented(line);
  return line;
}

std::string Report::addNotRun(const std::string& name, const std::string& why) {
  ++notRun_;
  std::string line = base::format("NOT RUN {}: {}", name, why);
  results_ += indented(line);
  return line;
}

std::string Report::summary() const {
  return base::format("{} passed, {} failed, {} not run", passed_, failed_, notRun_);
}

Result<void> Report::save(bool finished) const {
  const char* verdict = passed() ? "PASSED" : "FAILED";
  const std::string text = base::format(
      "# Weft {} on two hosts\n\n{}: {}\n\n## Results\n\n{}\n## Hosts and figures\n{}\n## Logs of failed cases\n{}",
      base::version(), finished ? verdict : "UNFINISHED", summary(), results_, outputs_,
      failures_.empty() ? "\nNone.\n" : failures_);
  std::FILE* file = std::fopen(path_.c_str(), "we");
  const bool written = file != nullptr && std::fwrite(text.data(), 1, text.size(), file) == text.size();
  if (file != nullptr && std::fclose(file) == 0 && written) return {};
  return fail(Status::SystemError, "cannot write {}: {}", path_, base::explainErrno(errno));
}

}  // namespace weft::hosts
