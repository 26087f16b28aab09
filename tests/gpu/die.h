#pragma once

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/text.h"

namespace weft::gpu {

// Ends the process without any clean-up, which would wait for kernels that in turn wait for this rank.
template <class... Args>
[[noreturn]] void die(fmt::format_string<Args...> pattern, Args&&... arguments) {
  std::fprintf(stderr, "FAILED: %s\n", base::format(pattern, std::forward<Args>(arguments)...).c_str());
  std::fflush(nullptr);
  _exit(EXIT_FAILURE);
}

}  // namespace weft::gpu
