#include <algorithm>
#include <cstring>

#include "standin/provider/domain.h"
#include "standin/provider/endpoint.h"

namespace weft::standin {
namespace {

int insertAddress(fid_av* handle, const void* address, size_t count, fi_addr_t* peer, uint64_t flags,
                  void* /*context*/) {
  auto& av = as<AddressVector>(handle);
  const Call call(*av.domain);
  demand(count == 1 && flags == 0, "addresses", "only one can be inserted at a time");
  Name name;
  std::memcpy(static_cast<void*>(&name), address, std::min(sizeof name, av.domain->personality.addressBytes));
  *peer = FI_ADDR_NOTAVAIL;
  if (name.ip == 0) return 0;
  demand(!av.knows(name), "addresses", "providers differ in what inserting one twice means");
  const auto unused = std::find(av.names.begin(), av.names.end(), std::nullopt);
  *peer = static_cast<fi_addr_t>(unused - av.names.begin());
  (unused != av.names.end() ? *unused : av.names.emplace_back()) = name;
  av.everKnown.insert(name);
  return 1;
}

int removeAddress(fid_av* handle, fi_addr_t* peer, size_t count, uint64_t /*flags*/) {
  auto& av = as<AddressVector>(handle);
  const Call call(*av.domain);
  demand(count == 1 && *peer < av.names.size() && av.names[*peer], "addresses", "no such address");
  if (av.endpoint != nullptr) {
    const auto flow = av.endpoint->outflows.find(*av.names[*peer]);
    demand(flow == av.endpoint->outflows.end() || flow->second.idle(), "addresses",
           "one is removed under a pending post");
  }
  av.names[*peer].reset();
  return 0;
}

int closeAddressVector(fid* handle) {
  auto& av = as<AddressVector>(handle);
  const Call call(*av.domain);
  demand(av.endpoint == nullptr, "closing order", "an address vector is closed before its endpoint");
  --av.domain->children;
  delete &av;
  return 0;
}

}  // namespace

bool AddressVector::knows(const Name& name) const { return std::find(names.begin(), names.end(), name) != names.end(); }

int openAddressVector(fid_domain* owner, fi_av_attr* attributes, fid_av** made, void* context) {
  static fi_ops calls = objectCalls(closeAddressVector);
  static fi_ops_av addressCalls = [] {
    fi_ops_av table{};
    table.size = sizeof table;
    table.insert = insertAddress;
    table.remove = removeAddress;
    return table;
  }();
  auto& domain = as<Domain>(owner);
  const Call call(domain);
  demand(attributes->type == FI_AV_TABLE && attributes->flags == 0, "attributes", "only FI_AV_TABLE is offered");
  *made = new AddressVector{{{FI_CLASS_AV, context, &calls}, &addressCalls}, &domain, {}, {}, nullptr};
  ++domain.children;
  return 0;
}

}  // namespace weft::standin
