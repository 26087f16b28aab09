#include "host/memory_file.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/text.h"

namespace weft::host {
namespace {

// The redundant dots mark a path as a MemoryFile's; see isPathOfOne.
constexpr std::string_view kMemoryFileFolder = "/fd/././";

}  // namespace

Result<MemoryFile> MemoryFile::create(const char* name, std::string_view content) {
  // Writing past this limit would raise SIGXFSZ in the program's thread.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < content.size()) {
    return failure(Status::SystemError, "the limit on the size of files (ulimit -f) is too low");
  }
  MemoryFile file;
  file.descriptor_ = Descriptor::open([&] { return memfd_create(name, MFD_CLOEXEC); });
  // The path has our pid, not "self", under which a child would find some descriptor of its own. The pid comes from
  // /proc, not getpid(), since /proc may belong to another PID namespace.
  std::array<char, 32> process{};
  if (!file.descriptor_ || write(file.descriptor_.get(), content.data(), content.size()) != std::ssize(content) ||
      readlink("/proc/self", process.data(), process.size() - 1) < 0) {
    return failure(Status::SystemError, base::explainErrno(errno));
  }
  file.path_ = base::format("/proc/{}{}{}", process.data(), kMemoryFileFolder, file.descriptor_.get());
  return file;
}

bool MemoryFile::isPathOfOne(std::string_view path) {
  return path.starts_with("/proc/") && path.find(kMemoryFileFolder) != std::string_view::npos;
}

}  // namespace weft::host
