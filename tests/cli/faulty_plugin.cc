// A plugin that wraps the one at $FAULTY_INNER and spoils the messages that arrive, to show that `weft bench` notices.
// $FAULTY_MODE says how. It behaves until $FAULTY_FROM empty messages have arrived, as these delimit the passes.
// Its CollNet spoils the results of all-reduces in the same ways, once $FAULTY_FROM of them have finished.
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <map>
#include <string_view>
#include <vector>

#include "nccl/collnet.h"
#include "nccl/net.h"

namespace {

using weft::nccl::CollNetV8;
using weft::nccl::NetV8;
using weft::nccl::Result;

struct Receive {
  char* data;
  std::vector<char> before;
};

NetV8 inner;
CollNetV8 innerCollNet;
std::map<void*, Receive> receives;
long emptyMessages = 0;
long allReduces = 0;

const char* setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void spoil(const Receive& receive, int& size) {
  const std::string_view mode = setting("FAULTY_MODE");
  if (mode == "flip") receive.data[size / 3] ^= 1;
  if (mode == "stale") std::copy_n(receive.before.begin(), size / 2, receive.data);
  if (mode == "short") --size;
  if (mode == "die") std::raise(SIGKILL);
  if (mode == "block") pause();
}

Result irecv(void* comm, int n, void** data, int* sizes, int* tags, void** mhandles, void** request) {
  char* buffer = static_cast<char*>(data[0]);
  Receive receive{buffer, {buffer, buffer + sizes[0]}};
  const Result result = inner.irecv(comm, n, data, sizes, tags, mhandles, request);
  if (*request != nullptr) receives[*request] = std::move(receive);
  return result;
}

Result test(void* request, int* done, int* sizes) {
  if (setting("FAULTY_MODE") == std::string_view("stall")) {
    *done = 0;
    return Result::Success;
  }
  const Result result = inner.test(request, done, sizes);
  if (result != Result::Success || *done == 0) return result;
  if (const auto receive = receives.extract(request)) {
    if (sizes[0] == 0) {
      ++emptyMessages;
    } else if (emptyMessages >= std::strtol(setting("FAULTY_FROM"), nullptr, 10)) {
      spoil(receive.mapped(), sizes[0]);
    }
  }
  return result;
}

Result iallreduce(void* comm, void* send, void* recv, int count, int type, int reduction, void* sendMhandle,
                  void* recvMhandle, void** request) {
  char* buffer = static_cast<char*>(recv);
  Receive receive{buffer, {buffer, buffer + static_cast<size_t>(count) * sizeof(float)}};
  const Result result =
      innerCollNet.iallreduce(comm, send, recv, count, type, reduction, sendMhandle, recvMhandle, request);
  if (*request != nullptr) receives[*request] = std::move(receive);
  return result;
}

Result testCollective(void* request, int* done, int* size) {
  const Result result = innerCollNet.test(request, done, size);
  if (result != Result::Success || *done == 0) return result;
  if (const auto receive = receives.extract(request)) {
    auto bytes = static_cast<int>(receive.mapped().before.size());
    if (allReduces++ >= std::strtol(setting("FAULTY_FROM"), nullptr, 10)) spoil(receive.mapped(), bytes);
  }
  return result;
}

template <class Table>
Table loadInner(const char* symbol) {
  void* library = dlopen(setting("FAULTY_INNER"), RTLD_NOW | RTLD_LOCAL);
  const void* table = library == nullptr ? nullptr : dlsym(library, symbol);
  if (table == nullptr) std::abort();
  return *static_cast<const Table*>(table);
}

CollNetV8 wrapInnerCollNet() {
  innerCollNet = loadInner<CollNetV8>("ncclCollNetPlugin_v8");
  CollNetV8 outer = innerCollNet;
  outer.iallreduce = iallreduce;
  outer.test = testCollective;
  return outer;
}

NetV8 wrapInner() {
  inner = loadInner<NetV8>("ncclNetPlugin_v8");
  NetV8 outer = inner;
  outer.name = "faulty";
  outer.irecv = irecv;
  outer.test = test;
  return outer;
}

}  // namespace

extern "C" {
__attribute__((visibility("default"))) NetV8 ncclNetPlugin_v8 = wrapInner();
__attribute__((visibility("default"))) CollNetV8 ncclCollNetPlugin_v8 = wrapInnerCollNet();
}
