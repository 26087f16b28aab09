#include "standin/provider/queue.h"

#include <rdma/fi_errno.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "standin/provider/domain.h"

namespace weft::standin {
namespace {

constexpr size_t kDefaultEntries = 8192;
constexpr size_t kMostEntries = 32768;
constexpr std::array<char, sizeof(fi_context2)> kScribble{
    "The provider keeps its state here until the completion is read."};

Entry takeFirst(Queue& queue) {
  const Entry entry = queue.entries.front();
  queue.entries.pop_front();
  if (entry.depth != nullptr) --*entry.depth;
  if (entry.fields.op_context != nullptr) returnContext(queue.domain, entry.fields.op_context);
  return entry;
}

// A read handles only some of what the NIC has queued, so a short one does not mean that the queue is empty.
ssize_t readEntries(fid_cq* handle, void* space, size_t count) {
  auto& queue = as<Queue>(handle);
  const Call call(queue.domain);
  demand(!queue.isInClose, "threading", "a queue is read while its endpoint closes");
  if (queue.entries.empty()) return -FI_EAGAIN;
  count = std::min<size_t>(count, 1 + queue.domain.random() % 16);
  size_t read = 0;
  while (read < count && !queue.entries.empty() && queue.entries.front().error == 0) {
    static_cast<fi_cq_data_entry*>(space)[read++] = takeFirst(queue).fields;
  }
  return read > 0 ? static_cast<ssize_t>(read) : -FI_EAVAIL;
}

ssize_t readError(fid_cq* handle, fi_cq_err_entry* failed, uint64_t /*flags*/) {
  auto& queue = as<Queue>(handle);
  const Call call(queue.domain);
  if (queue.entries.empty() || queue.entries.front().error == 0) return -FI_EAGAIN;
  const Entry entry = takeFirst(queue);
  failed->op_context = entry.fields.op_context;
  failed->flags = entry.fields.flags;
  failed->err = failed->prov_errno = entry.error;
  return 1;
}

const char* describeError(fid_cq* /*queue*/, int /*code*/, const void* /*data*/, char* /*space*/, size_t /*bytes*/) {
  return "reported by the stand-in";
}

int closeQueue(fid* handle) {
  auto& queue = as<Queue>(handle);
  const Call call(queue.domain);
  demand(queue.endpoints == 0, "closing order", "a completion queue is closed before its endpoint");
  --queue.domain.children;
  delete &queue;
  return 0;
}

}  // namespace

Queue::Queue(Domain& owner, size_t entryCount) : fid_cq{}, domain(owner), capacity(entryCount) {
  static fi_ops calls = objectCalls(closeQueue);
  static fi_ops_cq queueCalls{sizeof queueCalls, readEntries, nullptr, readError,
                              nullptr,           nullptr,     nullptr, describeError};
  fid = {FI_CLASS_CQ, nullptr, &calls};
  ops = &queueCalls;
}

void Queue::add(const Entry& entry) {
  demand(entries.size() < capacity, "queue size", "the completion queue has overrun");
  entries.push_back(entry);
}

void borrowContext(Domain& domain, void* context) {
  if ((domain.mode & FI_CONTEXT2) == 0) return;
  demand(context != nullptr, "contexts", "a post has none");
  demand(domain.lentContexts.insert(context).second, "contexts", "this one belongs to a pending post");
  std::memcpy(context, kScribble.data(), kScribble.size());
}

void returnContext(Domain& domain, const void* context) {
  if (domain.lentContexts.erase(context) == 0) return;
  demand(std::memcmp(context, kScribble.data(), kScribble.size()) == 0, "contexts",
         "the caller wrote to the first 64 bytes of one that it had lent");
}

int openQueue(fid_domain* owner, fi_cq_attr* attributes, fid_cq** made, void* /*context*/) {
  auto& domain = as<Domain>(owner);
  const Call call(domain);
  demand(attributes->format == FI_CQ_FORMAT_DATA && attributes->wait_obj == FI_WAIT_NONE, "attributes",
         "only FI_CQ_FORMAT_DATA without a wait object is offered");
  if (domain.personality.isEfa() && attributes->size > kMostEntries) return -FI_EINVAL;
  *made = new Queue(domain, attributes->size != 0 ? attributes->size : kDefaultEntries);
  ++domain.children;
  return 0;
}

}  // namespace weft::standin
