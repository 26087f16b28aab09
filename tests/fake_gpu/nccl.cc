// What the plugin tells NCCL by: a logger that lies in the same library as ncclGetVersion.
#include <array>
#include <cstdarg>
#include <cstdio>

#include "nccl/types.h"

namespace {

weft::nccl::Logger nextLogger = nullptr;

void passOn(weft::nccl::LogLevel level, unsigned long subsystems, const char* file, int line, const char* format, ...) {
  std::array<char, 1024> text{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size(), format, arguments);
  va_end(arguments);
  nextLogger(level, subsystems, file, line, "%s", text.data());
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int ncclGetVersion(int* release) {
  *release = 22809;
  return 0;
}

extern "C" [[gnu::visibility("default")]] weft::nccl::Logger wrapLogger(weft::nccl::Logger logger) {
  nextLogger = logger;
  return passOn;
}
