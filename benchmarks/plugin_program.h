// What the benchmarks that load a plugin share.
#pragma once

#include <cstdlib>
#include <memory>
#include <span>

#include "base/try.h"
#include "cli/console.h"
#include "cli/environment.h"
#include "cli/net/plugin.h"
#include "cli/net/plugin_log.h"
#include "cli/net/plugin_path.h"

namespace weft::cli {

// The one that the arguments name, or else Weft's. It uses loopback unless WEFT_NICS or NCCL_SOCKET_IFNAME is set.
inline Result<std::unique_ptr<NetPlugin>> loadChosenPlugin(const char* program, std::span<char*> arguments) {
  if (arguments.size() > 1 || (arguments.size() == 1 && arguments[0][0] == '-')) {
    return fail(Status::InvalidUsage, "usage: {} [PLUGIN]", program);
  }
  preferLoopback();
  const std::string path = WEFT_TRY(arguments.empty() ? findOwnPlugin() : Result<std::string>(arguments[0]));
  return NetPlugin::load(path, makePluginLogger("rank 0", PluginLog::Warnings));
}

inline int exitStatusOf(const Result<void>& result) {
  if (!result) printError(result.error().message);
  return result ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace weft::cli
