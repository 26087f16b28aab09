#include "host/library_alias.h"

#include <dlfcn.h>
#include <elf.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <forward_list>
#include <utility>

#include "base/try.h"
#include "host/memory_file.h"

namespace weft::host {
namespace {

// The smallest ELF shared object that the dynamic loader accepts. The string table follows it.
struct AliasImage {
  Elf64_Ehdr header;
  std::array<Elf64_Phdr, 3> segments;
  std::array<Elf64_Dyn, 8> dynamic;
  Elf64_Sym nullSymbol;
  std::array<uint32_t, 4> hashTable;
};

std::string aliasImage(const std::string& name, const Dl_info& target) {
  const std::string strings = '\0' + name + '\0' + target.dli_fname + '\0';
  const uint64_t size = sizeof(AliasImage) + strings.size();
  constexpr uint64_t kLargestPage = 65536;
  constexpr uint64_t kDynamic = offsetof(AliasImage, dynamic);
  constexpr uint64_t kDynamicBytes = sizeof(AliasImage::dynamic);

  AliasImage image{};
  std::memcpy(&image.header, target.dli_fbase, sizeof image.header);  // for the machine and its flags
  image.header.e_entry = image.header.e_shoff = 0;
  image.header.e_shnum = image.header.e_shstrndx = 0;
  image.header.e_phoff = offsetof(AliasImage, segments);
  image.header.e_phnum = std::tuple_size_v<decltype(image.segments)>;
  image.segments = {{
      {PT_LOAD, PF_R | PF_W, 0, 0, 0, size, size, kLargestPage},
      {PT_DYNAMIC, PF_R | PF_W, kDynamic, kDynamic, kDynamic, kDynamicBytes, kDynamicBytes, alignof(Elf64_Dyn)},
      {PT_GNU_STACK, PF_R | PF_W, 0, 0, 0, 0, 0, 0},  // without it, the loader makes all stacks executable
  }};
  image.dynamic = {{
      {DT_SONAME, {1}},
      {DT_NEEDED, {name.size() + 2}},
      {DT_STRTAB, {sizeof(AliasImage)}},
      {DT_STRSZ, {strings.size()}},
      {DT_SYMTAB, {offsetof(AliasImage, nullSymbol)}},
      {DT_SYMENT, {sizeof(Elf64_Sym)}},
      {DT_HASH, {offsetof(AliasImage, hashTable)}},
      {DT_NULL, {0}},
  }};
  image.hashTable = {1, 1, 0, 0};  // one bucket and one chain, both empty
  return std::string(reinterpret_cast<const char*>(&image), sizeof image) + strings;
}

bool nameLeadsTo(const std::string& name, const Dl_info& target, const char* symbol) {
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) return false;
  Dl_info found{};
  const bool leads = dladdr(dlsym(library, symbol), &found) != 0 && found.dli_fbase == target.dli_fbase;
  dlclose(library);
  return leads;
}

}  // namespace

Result<void> addLibraryAlias(const std::string& name, const void* inside, const char* symbol) {
  Dl_info target{};
  if (dladdr(inside, &target) == 0) return failure(Status::InternalError, "the address is in no library");
  if (nameLeadsTo(name, target, symbol)) return {};
  MemoryFile file = WEFT_TRY(MemoryFile::create("weft-alias", aliasImage(name, target)));
  if (dlopen(file.path().c_str(), RTLD_NOW | RTLD_NODELETE) == nullptr) return failure(Status::SystemError, dlerror());
  // Debuggers open a library by its path, which names the memfd's descriptor. So that stays open for ever.
  static auto& files = *new std::forward_list<MemoryFile>;
  files.push_front(std::move(file));
  if (nameLeadsTo(name, target, symbol)) return {};
  return failure(Status::InvalidUsage, "another library of that name is loaded");
}

}  // namespace weft::host
