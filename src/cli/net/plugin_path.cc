#include "cli/net/plugin_path.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "base/try.h"
#include "host/descriptor.h"

namespace weft::cli {
namespace {

namespace fs = std::filesystem;

// A bare file name would send dlopen to the library path even when the file is right here.
std::string forDlopen(const std::string& name) {
  std::error_code ignored;
  return name.find('/') == std::string::npos && fs::exists(name, ignored) ? "./" + name : name;
}

}  // namespace

Result<std::string> findOwnPlugin() {
  std::error_code error;
  const fs::path here = fs::read_symlink("/proc/self/exe", error).parent_path();
  if (error) return fail(Status::SystemError, "cannot read /proc/self/exe: {}", error.message());
  const fs::path installed = here / fs::path(WEFT_LIBDIR).lexically_relative(WEFT_BINDIR);
  // libtool builds the plugin in .libs at the top of the build tree.
  for (const fs::path& folder : {here / ".libs", installed, here / "../lib", here / "../.libs", here}) {
    const fs::path candidate = (folder / kOwnPlugin).lexically_normal();
    if (fs::exists(candidate, error)) return candidate.string();
  }
  return fail(Status::SystemError, "{} is neither in {} nor beside this program", kOwnPlugin,
              installed.lexically_normal().string());
}

bool isOwnPlugin(const std::string& path) {
  const Result<std::string> own = findOwnPlugin();
  std::error_code ignored;
  return own && fs::equivalent(path, *own, ignored);
}

// The copy's descriptor stays open. dlopen knows libraries by path, so it would mistake a later file with the same
// descriptor number for this one.
Result<std::string> copyOfLibrary(const std::string& path) {
  const host::Descriptor original = host::Descriptor::open([&] { return open(path.c_str(), O_RDONLY | O_CLOEXEC); });
  const int copy = original ? memfd_create(kOwnPlugin, MFD_CLOEXEC) : -1;
  ssize_t copied = copy < 0 ? -1 : 1;
  while (copied > 0) copied = sendfile(copy, original.get(), nullptr, size_t{1} << 30);
  if (copied < 0) return fail(Status::SystemError, "cannot copy {} to memory: {}", path, base::explainErrno(errno));
  return base::format("/proc/self/fd/{}", copy);
}

Result<std::vector<std::string>> choosePlugins(const std::vector<std::string>& named, bool withOwn) {
  std::vector<std::string> paths(named.size());
  std::transform(named.begin(), named.end(), paths.begin(), forDlopen);
  if (!withOwn) return paths;
  const auto own = findOwnPlugin();
  if (!own) {
    return fail(own.error().status, "{}; name a plugin with --without-weft --plugin PATH", own.error().message);
  }
  if (std::none_of(paths.begin(), paths.end(), isOwnPlugin)) paths.insert(paths.begin(), *own);
  return paths;
}

}  // namespace weft::cli
