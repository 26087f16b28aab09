// A plugin that wraps the one at $FAULTY_INNER and spoils the messages that arrive, to show that `weft bench` notices.
// $FAULTY_MODE says how. It behaves until $FAULTY_FROM empty messages have arrived, as these delimit the passes.
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <map>
#include <string_view>
#include <vector>

#include "nccl/net.h"

namespace {

using weft::nccl::NetV8;
using weft::nccl::Result;

struct Receive {
  char* data;
  std::vector<char> before;
};

NetV8 inner;
std::map<void*, Receive> receives;
long emptyMessages = 0;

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

NetV8 wrapInner() {
  void* library = dlopen(setting("FAULTY_INNER"), RTLD_NOW | RTLD_LOCAL);
  const void* table = library == nullptr ? nullptr : dlsym(library, "ncclNetPlugin_v8");
  if (table == nullptr) std::abort();
  inner = *static_cast<const NetV8*>(table);
  NetV8 outer = inner;
  outer.name = "faulty";
  outer.irecv = irecv;
  outer.test = test;
  return outer;
}

}  // namespace

extern "C" {
__attribute__((visibility("default"))) NetV8 ncclNetPlugin_v8 = wrapInner();
}
