// Two endpoints of the stand-in, used through libfabric alone. By default it keeps every rule.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include <array>
#include <cstdint>
#include <deque>
#include <vector>

namespace weft::standin {

// Ends the process unless libfabric's code is 0.
void must(long code, int line = __builtin_LINE());

// The first entry of the machine's provider, or null if it has none for such a caller.
fi_info* ask(const char* machine, uint64_t caps, uint64_t mode, int mrMode);

struct End {
  End(fid_domain* domain, fi_info* info, size_t queueEntries);

  fi_addr_t learn(const End& other) const;
  // The next entry, whose `err` is 0 if it is a success.
  [[nodiscard]] fi_cq_err_entry await() const;

  fid_av* av = nullptr;
  fid_cq* queue = nullptr;
  fid_ep* endpoint = nullptr;
};

struct Rig {
  static constexpr size_t kBytes = 16384;

  explicit Rig(const char* machine, size_t targetQueueEntries = 0);

  fid_mr* expose(std::vector<char>& bytes, uint64_t key, const End* boundTo) const;
  // From the start of the source to the start of the target.
  fi_msg_rma& prepareWrite(size_t bytes = 8);
  void send(size_t bytes);
  void receive(size_t bytes);
  void* newContext() { return &contexts.emplace_back(); }
  // Posts the write and waits for its success.
  void finish(const fi_msg_rma& message, uint64_t flags = 0) const;

  fi_info* info;
  fid_domain* domain;
  End from;
  End to;
  fi_addr_t peer;
  std::vector<char> source = std::vector<char>(kBytes, 's');
  std::vector<char> target = std::vector<char>(kBytes);
  fid_mr* sourceRegion;
  fid_mr* targetRegion;

  std::deque<fi_context2> contexts;
  iovec local{};
  void* descriptor = nullptr;
  fi_rma_iov remote{};
  fi_msg_rma write{};
};

}  // namespace weft::standin
