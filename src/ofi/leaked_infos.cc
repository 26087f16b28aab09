#include "ofi/leaked_infos.h"

#include <algorithm>
#include <cstring>

namespace weft::ofi {
namespace {

// The loaded libfabric may be older than its headers, and have shorter tables.
template <class Table>
void copyTable(Table& to, const Table& from) {
  const size_t size = std::min(from.size, sizeof to);
  std::memcpy(&to, &from, size);
  to.size = size;
}

}  // namespace

LeakedInfos::LeakedInfos(const Library& library, fid_fabric& fabric, fid_domain& domain)
    : library_(library),
      fabric_(fabric),
      domain_(domain),
      providersFabricOps_(fabric.ops),
      providersDomainOps_(domain.ops) {
  markerOps_.size = sizeof markerOps_;
  markerOps_.close = onFreed;
  marker_.fid.context = this;
  marker_.fid.ops = &markerOps_;

  copyTable(fabricOps_.part, *fabric.ops);
  copyTable(domainOps_.part, *domain.ops);
  fabricOps_.owner = domainOps_.owner = this;
  fabricOps_.part.passive_ep = openListener;
  domainOps_.part.endpoint = openEndpoint;
  fabric.ops = &fabricOps_.part;
  domain.ops = &domainOps_.part;
}

LeakedInfos::~LeakedInfos() {
  library_.adopt(latest_).reset();
  fabric_.ops = providersFabricOps_;
  domain_.ops = providersDomainOps_;
}

int LeakedInfos::openListener(fid_fabric* fabric, fi_info* info, fid_pep** made, void* context) {
  LeakedInfos& self = ownerOf(fabric->ops);
  const int code = self.providersFabricOps_->passive_ep(fabric, info, made, context);
  self.watch(*info);
  return code;
}

int LeakedInfos::openEndpoint(fid_domain* domain, fi_info* info, fid_ep** made, void* context) {
  LeakedInfos& self = ownerOf(domain->ops);
  const bool accepts = info->handle != nullptr;
  const int code = self.providersDomainOps_->endpoint(domain, info, made, context);
  if (accepts) self.watch(*info);
  return code;
}

int LeakedInfos::onFreed(fid* marker) {
  static_cast<LeakedInfos*>(marker->context)->latest_ = nullptr;
  return 0;
}

void LeakedInfos::watch(fi_info& info) {
  if (info.nic != nullptr) return;
  library_.adopt(latest_).reset();
  latest_ = &info;
  info.nic = &marker_;
}

}  // namespace weft::ofi
