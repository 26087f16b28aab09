// NCCL's configuration files. NCCL puts their variables into the environment, where the plugin sees them too.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace weft::cli {

struct NcclConf {
  struct Warning {
    std::string message;
    std::string fix;
  };

  std::map<std::string, std::string, std::less<>> fileOf;  // for each variable that a file has set
  std::vector<Warning> warnings;                           // about what NCCL reads otherwise than its writer meant
};

// Reads NCCL_CONF_FILE or else ~/.nccl.conf, and then /etc/nccl.conf, exactly as NCCL does. The first value of a
// variable wins, and the environment's comes before all.
NcclConf applyNcclConf();

}  // namespace weft::cli
