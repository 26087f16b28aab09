#pragma once

#include <rdma/fi_domain.h>

#include <atomic>
#include <mutex>
#include <random>
#include <unordered_map>
#include <unordered_set>

#include "standin/provider/gpu.h"
#include "standin/provider/memory.h"
#include "standin/provider/nic.h"
#include "standin/provider/personality.h"

namespace weft::standin {

// Each object derives from libfabric's struct for it, which begins with its fid.
template <class Object>
Object& as(void* handle) {
  return *static_cast<Object*>(handle);
}

inline fi_ops objectCalls(decltype(fi_ops::close) close, decltype(fi_ops::bind) bind = nullptr,
                          decltype(fi_ops::control) control = nullptr) {
  fi_ops calls{};
  calls.size = sizeof calls;
  calls.close = close;
  calls.bind = bind;
  calls.control = control;
  return calls;
}

struct Domain : fid_domain {
  Domain(const Personality& kind, const fi_info& info);

  [[nodiscard]] bool has(int mrModeBit) const { return (mrMode & mrModeBit) != 0; }

  const Personality personality;
  const int mrMode;
  const uint64_t mode;
  const uint32_t apiVersion;
  const fi_threading threading;
  const GpuEngine::Owned gpuEngine;  // null without FI_HMEM

  std::atomic<bool> inCall = false;
  std::mutex mutex;  // between the caller and the NIC's thread; it guards all the objects of the domain
  std::mt19937_64 random{std::random_device()()};
  size_t children = 0;
  std::unordered_set<const Registration*> registrations;
  std::unordered_map<uint64_t, Registration*> byKey;
  std::unordered_set<uint64_t> keysEverPicked;
  std::unordered_set<const void*> lentContexts;
  Nic nic;
  std::string adapter{};
};

// Spans every call into a domain, which the caller has promised to make one at a time. Under FI_THREAD_COMPLETION
// another thread may close an endpoint that has a queue to itself.
class Call {
 public:
  explicit Call(Domain& domain, bool mayOverlap = false) : domain_(domain), mayOverlap_(mayOverlap) {
    demand(mayOverlap || !domain.inCall.exchange(true), "threading", "two threads are in one domain");
    domain.mutex.lock();
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() {
    domain_.mutex.unlock();
    if (!mayOverlap_) domain_.inCall = false;
  }

 private:
  Domain& domain_;
  bool mayOverlap_;
};

int openFabric(fi_fabric_attr* attributes, fid_fabric** made, void* context);

}  // namespace weft::standin
