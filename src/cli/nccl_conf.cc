#include "cli/nccl_conf.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "base/environment.h"
#include "base/file.h"
#include "base/parse.h"
#include "base/text.h"

namespace weft::cli {
namespace {

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
constexpr size_t kLongestConfValue = 1023;

bool isVariableName(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

// Weft's own settings survive quotes, spaces and carriage returns. NCCL's and libfabric's do not.
bool isReadByWeft(std::string_view name) { return name.starts_with("WEFT_") || name.starts_with("OFI_NCCL_"); }

// No warning shows a line's text, which may hold the token.
class ConfFile {
 public:
  ConfFile(std::string path, NcclConf& conf) : path_(std::move(path)), conf_(conf) {}

  void apply() {
    const std::string text = base::readFile(path_);
    if (text.find('\0') != std::string::npos) {
      conf_.warnings.push_back({base::format("NCCL cannot read {}, which is UTF-16 or no text", base::printable(path_)),
                                "save it as ASCII or UTF-8"});
      return;
    }
    for (std::string_view rest = text; !rest.empty();) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
      ++lineNumber_;
      applyLine(line);
    }
  }

 private:
  void applyLine(std::string_view line) {
    const bool hasReturn = line.ends_with('\r');
    line.remove_suffix(hasReturn ? 1 : 0);
    const std::string_view visible = base::trim(line.substr(line.starts_with(kUtf8Mark) ? kUtf8Mark.size() : 0));
    if (line.find('\r') != std::string_view::npos)
      warn("runs on past a carriage return", "save it with Unix line ends");
    if (visible.empty() || visible.starts_with('#')) return;
    const size_t equals = line.find('=');
    const std::string name(line.substr(0, equals));
    if (line.starts_with(kUtf8Mark))
      return warn("is ignored, as it begins with a byte order mark", "save it without one");
    if (equals == std::string_view::npos || !isVariableName(name)) {
      return warn("is ignored", "write NAME=value, with no `export` and no spaces before the value");
    }
    const std::string_view value = line.substr(equals + 1);
    if (const char* earlier = std::getenv(name.c_str())) {
      const auto source = conf_.fileOf.find(name);
      if (source == conf_.fileOf.end() || source->second != path_ || value == earlier) return;
      return warn(base::format("is ignored, as the first value of {} counts", name), "remove one of the two");
    }
    base::setVariable(name, value.substr(0, kLongestConfValue));
    conf_.fileOf.emplace(name, path_);
    examineValue(name, value, hasReturn);
  }

  void examineValue(const std::string& name, std::string_view value, bool hasReturn) {
    if (value.size() > kLongestConfValue) {
      warn(base::format("is cut short after {} characters of {}", kLongestConfValue, name),
           "set it in the environment");
    } else if (value.find(" #") != std::string_view::npos || value.find("\t#") != std::string_view::npos) {
      warn(base::format("has a comment, which becomes part of {}", name), "give the comment a line of its own");
    } else if (!isReadByWeft(name) && base::unquote(value) != value) {
      warn(base::format("has quotes or spaces, which become part of {}", name), "remove them");
    } else if (!isReadByWeft(name) && hasReturn && !std::exchange(toldOfReturns_, true)) {
      warn(base::format("ends in a carriage return, which becomes part of {} before NCCL 2.30.6", name),
           "save it with Unix line ends");
    }
  }

  void warn(std::string_view what, std::string fix) {
    constexpr size_t kMostPerFile = 10;
    if (++warned_ > kMostPerFile) return;
    conf_.warnings.push_back(
        {base::format("line {} of {} {}", lineNumber_, base::printable(path_), what), std::move(fix)});
  }

  std::string path_;
  NcclConf& conf_;
  size_t lineNumber_ = 0;
  size_t warned_ = 0;
  bool toldOfReturns_ = false;
};

// NCCL 2.30 goes by HOME, and earlier releases by the user database. They differ in some containers.
std::string usersFile(NcclConf& conf) {
  const passwd* user = getpwuid(getuid());
  std::string listed = user != nullptr ? user->pw_dir + std::string("/.nccl.conf") : "";
  const char* home = std::getenv("HOME");
  if (home == nullptr) return listed;
  std::string path = home + std::string("/.nccl.conf");
  std::error_code ignored;
  if (std::filesystem::exists(listed, ignored) && !std::filesystem::equivalent(listed, path, ignored)) {
    conf.warnings.push_back({base::format("NCCL before 2.30 reads {}, and not {} as was done here",
                                          base::printable(listed), base::printable(path)),
                             "name the one that you mean in NCCL_CONF_FILE"});
  }
  return path;
}

}  // namespace

NcclConf applyNcclConf() {
  NcclConf conf;
  const char* variable = std::getenv("NCCL_CONF_FILE");
  const std::string named = variable != nullptr ? variable : "";
  if (!named.empty() && access(named.c_str(), R_OK) != 0) {
    const std::string cause = base::explainErrno(errno);
    conf.warnings.push_back({base::format("NCCL_CONF_FILE={} cannot be read: {}", base::printable(named), cause),
                             "name a file that the job's user may read"});
  }
  ConfFile(named.empty() ? usersFile(conf) : named, conf).apply();
  ConfFile("/etc/nccl.conf", conf).apply();
  return conf;
}

}  // namespace weft::cli
