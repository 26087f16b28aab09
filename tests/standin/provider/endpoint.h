#pragma once

#include <rdma/fi_endpoint.h>

#include <list>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "standin/provider/inflow.h"
#include "standin/provider/outflow.h"
#include "standin/provider/queue.h"
#include "standin/provider/wire.h"

namespace weft::standin {

struct AddressVector : fid_av {
  Domain* domain = nullptr;
  std::vector<std::optional<Name>> names;  // by fi_addr_t
  std::set<Name> everKnown;
  Endpoint* endpoint = nullptr;

  [[nodiscard]] bool knows(const Name& name) const;
};

struct Endpoint : fid_ep {
  Endpoint(Domain& owner, uint64_t grantedCaps);

  // Queues the entry of a post, and lets go of its buffer.
  void complete(const Place& buffer, const Entry& entry) const;
  // For a post that ends without an entry.
  void forget(const Place& buffer, const void* context) const;

  Domain& domain;
  const uint64_t caps;
  Name name;
  AddressVector* av = nullptr;
  Queue* queue = nullptr;
  bool enabled = false;
  bool closing = false;
  size_t boundRegistrations = 0;

  bool ordersWrites = false;
  bool ordersSends = false;
  bool usesSharedMemory = true;
  bool callsCuda = true;

  // Posts whose entries have not been read.
  size_t transmitDepth = 0;
  size_t receiveDepth = 0;

  std::list<Receive> receives;
  std::map<Name, Outflow> outflows;
  std::map<Name, Inflow> inflows;
};

int openAddressVector(fid_domain* owner, fi_av_attr* attributes, fid_av** made, void* context);
int openEndpoint(fid_domain* owner, fi_info* info, fid_ep** made, void* context);

fi_ops_ep* optionCalls();
fi_ops_msg* messageCalls();
fi_ops_tagged* taggedCalls();
fi_ops_rma* rmaCalls();

}  // namespace weft::standin
