// Hands NCCL the corrections of topo/nccl_xml.h, in a file that exists only in this process's memory.
#pragma once

#include <string>

#include "host/memory_file.h"

namespace weft::plugin {

class TopologyFile {
 public:
  // Points NCCL_TOPO_FILE at the corrections, if there are any. NCCL reads only one file, so nothing is done if the
  // user has set one or `ncclDefault` exists. Returns a line for the log, which may be empty.
  std::string publish(const std::string& corrections,
                      const std::string& ncclDefault = "/var/run/nvidia-topologyd/virtualTopology.xml");

 private:
  host::MemoryFile file_;  // NCCL opens it anew for each communicator
  std::string content_;
};

}  // namespace weft::plugin
