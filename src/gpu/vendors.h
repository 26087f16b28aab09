// What driver.cc shares with the files for CUDA and HIP.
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

// In any other capture mode, many CUDA calls would invalidate a graph that some thread is capturing.
class RelaxedCapture {
 public:
  // That is cuThreadExchangeStreamCaptureMode.
  explicit RelaxedCapture(int (*exchange)(int* mode)) : exchange_(exchange) { exchange_(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { exchange_(&mode_); }

 private:
  int (*exchange_)(int* mode);
  int mode_ = 2;  // CU_STREAM_CAPTURE_MODE_RELAXED
};

// The error of a CUDA call. `getErrorName` is cuGetErrorName.
tl::unexpected<Error> cudaFailure(int (*getErrorName)(int code, const char** name), const char* call, int code);

// Each fails unless the calling thread has a GPU.
Result<std::unique_ptr<Driver>> openCuda(const LoadedLibrary& library);
Result<std::unique_ptr<Driver>> openHip(const LoadedLibrary& library);

// Makes the first GPU's primary context current. HIP needs no such call.
void startCuda(const LoadedLibrary& library);

}  // namespace weft::gpu
