#include "cli/net/memory.h"

#include <sys/mman.h>

#include <cerrno>
#include <system_error>

#include "base/try.h"
#include "cli/numbers.h"

namespace weft::cli {

Result<Memory> Memory::allocate(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    const std::string reason = std::generic_category().message(errno);
    return fail(Status::SystemError, "cannot map {} for messages: {}", formatSize(bytes), reason);
  }
  Memory memory;
  memory.pages_ = {static_cast<std::byte*>(pages), Unmap{bytes}};
  return memory;
}

void Memory::Unmap::operator()(std::byte* pages) const { munmap(pages, bytes); }

}  // namespace weft::cli
