// What driver.cc shares with cuda.cc and hip.cc.
#pragma once

#include <dlfcn.h>

#include <memory>
#include <optional>
#include <string_view>

#include "gpu/driver.h"

namespace weft::gpu {

// A shared library that the process had loaded already. It stays loaded from then on.
class LoadedLibrary {
 public:
  // Goes by the start of the file's name, since versions vary and Python wheels bring copies of their own.
  static std::optional<LoadedLibrary> find(std::string_view prefix);

  // Looks in the library and in those that it needs. Stores null, and returns false, if it is in none.
  template <class Function>
  bool bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, name));
    return function != nullptr;
  }

 private:
  explicit LoadedLibrary(void* handle) : handle_(handle) {}

  void* handle_;
};

// Each fails unless the calling thread has a GPU.
Result<std::unique_ptr<Driver>> openCuda(const LoadedLibrary& library);
Result<std::unique_ptr<Driver>> openHip(const LoadedLibrary& library);

// Makes the first GPU's primary context current. HIP needs no such call.
void startCuda(const LoadedLibrary& library);

}  // namespace weft::gpu
