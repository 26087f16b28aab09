// What the callers of the plugin's tables share.
#pragma once

#include <cstring>

#include "functional/harness/plugin.h"

namespace weft::functional {

void* openPlugin();
// Feeds `Log`.
nccl::Logger pluginLogger();

inline constexpr int kGarbage = -0x5a5a5a5b;  // every byte is 0xa5
inline void* const stalePointer = reinterpret_cast<void*>(0xa5a5a5a5a5a5a5a5);

// An output with a guard word behind it.
template <class T>
struct Output {
  Output() { std::memset(&value, 0xa5, sizeof value); }
  Output(const Output&) = delete;
  ~Output() { CHECK_EQ(guard, kGarbage); }

  T value;
  int guard = kGarbage;
};

template <class Call>
Result storing(void*& pointer, Call call, void* onEntry = stalePointer) {
  pointer = onEntry;
  const Result result = call(&pointer);
  if (result == Result::Success && pointer == onEntry) fail("a call left its output as it found it");
  if (pointer == onEntry) pointer = nullptr;
  return result;
}

}  // namespace weft::functional
