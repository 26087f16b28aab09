#include "standin/rig.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <sched.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace weft::standin {
namespace {

constexpr uint64_t kCaps = FI_MSG | FI_SEND | FI_RECV | FI_RMA | FI_WRITE | FI_READ | FI_REMOTE_WRITE | FI_REMOTE_READ;

fi_info* askAsExpected(const char* machine) {
  const bool cxi = std::string_view(machine) == "cxi";
  const uint64_t tags = std::string_view(machine) == "efa-direct" ? 0 : FI_TAGGED;
  const int mrMode = FI_MR_ALLOCATED | (cxi ? FI_MR_ENDPOINT : FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY);
  fi_info* info = ask(machine, kCaps | tags, FI_CONTEXT2, mrMode);
  must(info == nullptr ? -FI_ENODATA : 0);
  return info;
}

fid_domain* openDomain(fi_info* info) {
  fid_fabric* fabric = nullptr;
  fid_domain* domain = nullptr;
  must(fi_fabric(info->fabric_attr, &fabric, nullptr));
  must(fi_domain(fabric, info, &domain, nullptr));
  return domain;
}

}  // namespace

void must(long code, int line) {
  if (code == 0) return;
  std::fprintf(stderr, "line %d got %ld\n", line, code);
  std::_Exit(1);
}

fi_info* ask(const char* machine, uint64_t caps, uint64_t mode, int mrMode) {
  setenv("STANDIN", machine, 1);
  fi_info* hints = fi_allocinfo();
  hints->caps = caps;
  hints->mode = mode;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->mr_mode = mrMode;
  hints->fabric_attr->prov_name = strndup(machine, 3);
  fi_info* info = nullptr;
  // Before 1.21 a caller cannot turn shared memory off, and so need not.
  const int code = fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints, &info);
  fi_freeinfo(hints);
  return code == 0 ? info : nullptr;
}

End::End(fid_domain* domain, fi_info* info, size_t queueEntries) {
  fi_av_attr table{};
  table.type = FI_AV_TABLE;
  fi_cq_attr entries{};
  entries.format = FI_CQ_FORMAT_DATA;
  entries.size = queueEntries;
  must(fi_av_open(domain, &table, &av, nullptr));
  must(fi_cq_open(domain, &entries, &queue, nullptr));
  must(fi_endpoint(domain, info, &endpoint, nullptr));
  must(fi_ep_bind(endpoint, &av->fid, 0));
  must(fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV));
  must(fi_enable(endpoint));
}

fi_addr_t End::learn(const End& other) const {
  std::array<char, 64> name{};
  size_t size = name.size();
  must(fi_getname(&other.endpoint->fid, name.data(), &size));
  fi_addr_t peer = 0;
  must(fi_av_insert(av, name.data(), 1, &peer, 0, nullptr) - 1);
  return peer;
}

fi_cq_err_entry End::await() const {
  fi_cq_data_entry entry{};
  ssize_t count = 0;
  while ((count = fi_cq_read(queue, &entry, 1)) == -FI_EAGAIN) sched_yield();
  fi_cq_err_entry result{};
  result.op_context = entry.op_context;
  result.data = entry.data;
  if (count < 0) must(fi_cq_readerr(queue, &result, 0) - 1);
  return result;
}

Rig::Rig(const char* machine, size_t targetQueueEntries)
    : info(askAsExpected(machine)),
      domain(openDomain(info)),
      from(domain, info, 0),
      to(domain, info, targetQueueEntries),
      peer(from.learn(to)),
      sourceRegion(expose(source, 1, &from)),
      targetRegion(expose(target, 2, &to)) {
  to.learn(from);
}

fid_mr* Rig::expose(std::vector<char>& bytes, uint64_t key, const End* boundTo) const {
  fid_mr* region = nullptr;
  must(fi_mr_reg(domain, bytes.data(), bytes.size(), kCaps & ~(FI_MSG | FI_RMA), 0, key, 0, &region, nullptr));
  if (boundTo != nullptr && (info->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0) {
    must(fi_mr_bind(region, &boundTo->endpoint->fid, 0));
    must(fi_mr_enable(region));
  }
  return region;
}

fi_msg_rma& Rig::prepareWrite(size_t bytes) {
  const bool addresses = (info->domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0;
  local = {source.data(), bytes};
  descriptor = fi_mr_desc(sourceRegion);
  remote = {addresses ? reinterpret_cast<uintptr_t>(target.data()) : 0, bytes, fi_mr_key(targetRegion)};
  return write = {&local, &descriptor, 1, peer, &remote, 1, newContext(), 0};
}

void Rig::send(size_t bytes) {
  must(fi_send(from.endpoint, source.data(), bytes, fi_mr_desc(sourceRegion), peer, newContext()));
}

void Rig::receive(size_t bytes) {
  must(fi_recv(to.endpoint, target.data(), bytes, fi_mr_desc(targetRegion), FI_ADDR_UNSPEC, newContext()));
}

void Rig::finish(const fi_msg_rma& message, uint64_t flags) const {
  must(fi_writemsg(from.endpoint, &message, flags));
  must(from.await().err);
}

}  // namespace weft::standin
