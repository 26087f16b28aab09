#pragma once

#include <optional>
#include <string_view>

namespace weft::gpu {

// A shared library that the process had loaded already. It stays loaded from then on.
class LoadedLibrary {
 public:
  // Goes by the start of the file's name, since versions vary and Python wheels bring copies of their own.
  static std::optional<LoadedLibrary> find(std::string_view prefix);

  // Looks in the library and in those that it needs. Stores null, and returns false, if it is in none.
  template <class Function>
  bool bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(symbol(name));
    return function != nullptr;
  }

 private:
  explicit LoadedLibrary(void* handle) : handle_(handle) {}
  [[nodiscard]] void* symbol(const char* name) const;

  void* handle_;
};

}  // namespace weft::gpu
