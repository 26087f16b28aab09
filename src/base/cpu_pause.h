#pragma once

namespace weft::base {

// For a loop that waits on memory. It leaves the core to its other hardware thread for a moment.
inline void pauseCpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace weft::base
