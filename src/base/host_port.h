#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/status.h"

namespace weft::base {

// Where something listens, as users write it.
struct HostPort {
  std::string host;  // a name or an IP address
  uint16_t port = 0;

  // HOST:PORT, with an IPv6 address in brackets. With a default port, HOST alone will do.
  static Result<HostPort> parse(std::string_view text, std::optional<uint16_t> defaultPort = std::nullopt);
  // The same for a listener, which also takes port 0, and PORT or :PORT alone. Those leave `host` empty.
  static Result<HostPort> parseListener(std::string_view text, std::optional<uint16_t> defaultPort = std::nullopt);
  // A list of up to `limit`, in which a host may have Slurm's ranges: "node[2-4]:7500". The error names the bad entry.
  static Result<std::vector<HostPort>> parseList(std::string_view text, uint16_t defaultPort, size_t limit);

  [[nodiscard]] std::string text() const;
};

}  // namespace weft::base
