#include "efa/emulator/settings.h"

#include <unistd.h>

#include <array>
#include <charconv>
#include <cstdio>
#include <cstdlib>

namespace weft::efa {
namespace {

constexpr std::array kModels = {
    Model{"p5", 0xefa1, true, true, true, true},
    Model{"p5-solicited", 0xefa1, true, true, true, false},
    Model{"p4d", 0xefa0, true, false, false, false},
    Model{"p3dn", 0xefa0, false, false, false, false},
};

Model chooseModel() {
  const std::string name = environmentVariable("EFA_EMULATOR_MODEL");
  for (const Model& model : kModels) {
    if (name.empty() || name == model.name) return model;
  }
  die("EFA_EMULATOR_MODEL is '" + name + "', and not p5, p5-solicited, p4d or p3dn");
}

size_t numberIn(const char* name, size_t otherwise) {
  const std::string text = environmentVariable(name);
  if (text.empty()) return otherwise;
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || *end != '\0') die(name + (" is '" + text + "', and not a whole number"));
  return number;
}

}  // namespace

const Settings& settings() {
  static const Settings read{
      .model = chooseModel(),
      .nics = numberIn("EFA_EMULATOR_NICS", 0),
      .deviceTimeout = static_cast<double>(numberIn("EFA_EMULATOR_TIMEOUT_MS", 2000)) / 1000,
      .lockableBytes = numberIn("EFA_EMULATOR_MEMLOCK_KB", 0) * 1024,
      .flushesSends = numberIn("EFA_EMULATOR_FLUSH", 1) != 0,
  };
  return read;
}

std::string environmentVariable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

void report(const std::string& line) { std::fprintf(stderr, "efa emulator in %d: %s\n", getpid(), line.c_str()); }

void die(const std::string& why) {
  report(why);
  std::abort();
}

}  // namespace weft::efa
