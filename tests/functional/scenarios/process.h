// What this process holds and uses, as the kernel sees it.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "functional/harness/plugin.h"

namespace weft::functional {

std::vector<int> openDescriptors();

struct Usage {
  static Usage measure();
  // Its memory is what is resident, under a sanitizer too.
  static Usage of(pid_t process);

  int descriptors = 0;
  int threads = 0;
  double mebibytes = 0;  // resident; under a sanitizer, whose own memory would swamp that, allocated
};
void append(std::string& line, const Usage& usage);

bool isSanitized();

// The most that has been resident at once.
double peakMebibytes(pid_t process);

// Sleeps, and returns the share of a core that the other threads took meanwhile, in percent.
double idleCpuPercent(Seconds span);
void limitDescriptors(int count);

struct ListeningSocket {
  uint32_t address = 0;  // IPv4, in network order
  uint16_t port = 0;
};
std::vector<ListeningSocket> listeningSockets();
// Of the ports that this process listens at, the one that a handle of its own names.
uint16_t bootstrapPort(const Handle& handle);

}  // namespace weft::functional
