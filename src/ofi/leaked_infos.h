#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>

#include "ofi/library.h"

namespace weft::ofi {

// The net provider leaks an fi_info, of about 800 bytes, for each endpoint and for each connection that it accepts.
// Faults make many of both. It passes each of those fi_infos through the fabric's or the domain's table of operations,
// so this class puts itself into these tables, and frees an fi_info once the provider has gone on to the next.
class LeakedInfos {
 public:
  // The fabric and the domain must outlive this object, and only one thread at a time may use them.
  LeakedInfos(const Library& library, fid_fabric& fabric, fid_domain& domain);
  LeakedInfos(const LeakedInfos&) = delete;
  LeakedInfos& operator=(const LeakedInfos&) = delete;
  ~LeakedInfos();

 private:
  // Something that libfabric points to, and the way back from it.
  template <class Part>
  struct Owned {
    Part part;
    LeakedInfos* owner;
  };
  template <class Part>
  static LeakedInfos& ownerOf(Part* part) {
    return *reinterpret_cast<Owned<Part>*>(part)->owner;
  }

  static int openListener(fid_fabric* fabric, fi_info* info, fid_pep** made, void* context);
  static int openEndpoint(fid_domain* domain, fi_info* info, fid_ep** made, void* context);
  static int onFreed(fid* marker);
  void watch(fi_info& info);

  const Library& library_;
  fid_fabric& fabric_;
  fid_domain& domain_;
  fi_ops_fabric* providersFabricOps_;
  fi_ops_domain* providersDomainOps_;
  Owned<fi_ops_fabric> fabricOps_{};
  Owned<fi_ops_domain> domainOps_{};
  // The NIC of `latest_`. fi_freeinfo closes it, which tells us if the provider frees that fi_info after all.
  fid_nic marker_{};
  fi_ops markerOps_{};
  fi_info* latest_ = nullptr;
};

}  // namespace weft::ofi
