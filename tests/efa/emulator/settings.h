// What the environment says about the emulated NICs. docs/testing.md lists the variables.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace weft::efa {

struct Model {
  std::string_view name;
  uint32_t partId;  // libfabric leaves the rings of the first one to rdma-core
  bool hasReads;
  bool hasWrites;
  bool keeps128BytesInOrder;
  bool hasUnsolicitedWrites;
};

struct Settings {
  Model model;
  size_t nics;  // 0 for one on each interface
  double deviceTimeout;
  size_t lockableBytes;  // 0 for no limit
  bool flushesSends;     // when their queue pair is destroyed
};

const Settings& settings();

// Empty if unset.
std::string environmentVariable(const char* name);
void report(const std::string& line);
[[noreturn]] void die(const std::string& why);

}  // namespace weft::efa
