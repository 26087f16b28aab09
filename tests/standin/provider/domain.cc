#include "standin/provider/domain.h"

#include <rdma/fi_errno.h>

#include "standin/provider/endpoint.h"
#include "standin/provider/queue.h"

namespace weft::standin {
namespace {

struct Fabric : fid_fabric {
  Personality personality;
};

int closeDomain(fid* handle) {
  auto& domain = as<Domain>(handle);
  demand(domain.children == 0, "closing order", "a domain is closed before its objects");
  delete &domain;
  return 0;
}

int openDomain(fid_fabric* fabric, fi_info* info, fid_domain** made, void* /*context*/) {
  const Personality& personality = as<Fabric>(fabric).personality;
  demand(personality.fabric == info->fabric_attr->name, "attributes", "the entry is of another fabric");
  auto domain = std::make_unique<Domain>(personality, *info);
  if (info->nic != nullptr) domain->adapter = info->nic->device_attr->name;
  if (!domain->nic.start(static_cast<const Name*>(info->src_addr)->ip)) return -errno;
  *made = domain.release();
  return 0;
}

// No event ever comes.
int openEventQueue(fid_fabric* /*fabric*/, fi_eq_attr* /*attributes*/, fid_eq** made, void* /*context*/) {
  static fi_ops calls = objectCalls([](fid* /*handle*/) { return 0; });
  static fi_ops_eq queueCalls = [] {
    fi_ops_eq table{};
    table.size = sizeof table;
    table.readerr = [](fid_eq*, fi_eq_err_entry*, uint64_t) -> ssize_t { return -FI_EAGAIN; };
    return table;
  }();
  static fid_eq queue{{FI_CLASS_EQ, nullptr, &calls}, &queueCalls};
  *made = &queue;
  return 0;
}

int closeFabric(fid* handle) {
  delete &as<Fabric>(handle);
  return 0;
}

}  // namespace

Domain::Domain(const Personality& kind, const fi_info& info)
    : fid_domain{},
      personality(kind),
      mrMode(info.domain_attr->mr_mode),
      mode(info.mode),
      apiVersion(info.fabric_attr->api_version),
      threading(info.domain_attr->threading),
      gpuEngine((info.caps & FI_HMEM) != 0 ? GpuEngine::take() : nullptr),
      nic(*this) {
  static fi_ops calls = objectCalls(closeDomain);
  static fi_ops_domain domainCalls = [] {
    fi_ops_domain table{};
    table.size = sizeof table;
    table.av_open = openAddressVector;
    table.cq_open = openQueue;
    table.endpoint = openEndpoint;
    return table;
  }();
  fid = {FI_CLASS_DOMAIN, nullptr, &calls};
  ops = &domainCalls;
  mr = registrationCalls();
}

int openFabric(fi_fabric_attr* attributes, fid_fabric** made, void* context) {
  static fi_ops calls = objectCalls(closeFabric);
  static fi_ops_fabric fabricCalls = [] {
    fi_ops_fabric table{};
    table.size = sizeof table;
    table.domain = openDomain;
    table.eq_open = openEventQueue;
    return table;
  }();
  for (const Personality& personality : personalities()) {
    if (personality.fabric != attributes->name) continue;
    *made = new Fabric{{{FI_CLASS_FABRIC, context, &calls}, &fabricCalls, 0}, personality};
    return 0;
  }
  return -FI_ENODATA;
}

}  // namespace weft::standin
