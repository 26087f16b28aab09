// The plugin as NCCL sees it: a library opened at run time, one of its tables, and the lines that it logs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "functional/harness/check.h"
#include "nccl/types.h"

namespace weft::functional {

using nccl::Result;
using Handle = std::array<std::byte, nccl::kHandleBytes>;

inline constexpr std::array kAbiVersions = {6, 7, 8, 9, 10, 11, 12};
inline constexpr int kFirstAbiWithMark = 9;
inline constexpr int kFirstAbiWithFinalize = 11;
inline constexpr size_t kMaxGroup = 8;
inline constexpr size_t kMaxReceives = nccl::kMaxRequests;

// One buffer of a send or a receive.
struct Slice {
  std::byte* data = nullptr;
  size_t bytes = 0;
  void* registration = nullptr;
  int tag = 0;
  bool polled = false;  // marked as NCCL marks a receive of LL or LL128, from v9 on
};

struct Properties {
  std::string name;
  int speed = 0;
  int ptrSupport = 0;
  int maxRecvs = 0;
  uint64_t guid = 0;
  float latency = 0;
};

// One table, whatever its version. Each call hands the plugin outputs full of garbage, as NCCL does, and checks that
// it stored what it must and nothing more.
class Net {
 public:
  Net() = default;
  Net(const Net&) = delete;
  Net& operator=(const Net&) = delete;
  virtual ~Net() = default;  // finalizes if init was called, even if it failed, and closes the library

  [[nodiscard]] virtual std::string name() const = 0;
  virtual Result init() = 0;
  virtual Result devices(int& count) = 0;
  // Also checks the fields that Properties leaves out.
  virtual Result properties(int device, Properties& properties) = 0;

  virtual Result listen(int device, Handle& handle, void*& listener) = 0;
  virtual Result connect(int device, Handle& handle, void*& comm) = 0;
  virtual Result accept(void* listener, void*& comm) = 0;
  virtual Result closeListen(void* listener) = 0;
  virtual Result closeSend(void* comm) = 0;
  virtual Result closeRecv(void* comm) = 0;

  virtual Result regMr(void* comm, void* data, size_t bytes, int type, void*& registration) = 0;
  virtual Result regMrDmaBuf(void* comm, void* data, size_t bytes, uint64_t offset, int descriptor,
                             void*& registration) = 0;
  virtual Result deregMr(void* comm, void* registration) = 0;

  virtual Result isend(void* comm, const Slice& slice, void*& request) = 0;
  virtual Result irecv(void* comm, std::span<const Slice> group, void*& request) = 0;
  virtual Result iflush(void* comm, const Slice& slice, void*& request) = 0;
  // Empty `sizes` are passed as null.
  virtual Result test(void* request, bool& done, std::span<int> sizes) = 0;
};

void setPluginPath(std::string path);
std::unique_ptr<Net> loadNet(int abi);
// Loaded and initialised.
std::unique_ptr<Net> startNet(int abi);

// What the plugin has logged since this object was made.
class Log {
 public:
  using Words = std::initializer_list<std::string_view>;

  Log();

  // The lines that contain all the words. On Soft-RoCE, warnings that a rail or a peer paused are left out.
  [[nodiscard]] std::vector<std::string> warnings(Words words = {}) const;
  [[nodiscard]] std::vector<std::string> infos(Words words = {}) const;
  // Fails unless there is just one warning, and it contains all the words.
  void checkOnlyWarning(Words words, Place place = Place()) const;
  void checkNoWarning(Place place = Place()) const;

 private:
  size_t first_;
};

inline bool contains(std::string_view line, std::string_view word) { return line.find(word) != std::string_view::npos; }

}  // namespace weft::functional
