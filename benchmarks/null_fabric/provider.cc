// A libfabric provider, "null", whose NICs do nothing: every post completes at once, a send delivers only its first
// bytes, and a write only its immediate data. It serves one device that talks to itself, and checks nothing.
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/providers/fi_prov.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace weft::null_fabric {
namespace {

constexpr size_t kDeliveredBytes = 256;  // room for any header, and for a small message behind it
constexpr size_t kDepth = 4096;

uint64_t writes = 0;

template <class T>
class Ring {
 public:
  [[nodiscard]] bool empty() const { return head_ == tail_; }
  void push(const T& value) { values_[tail_++ % kDepth] = value; }
  const T& pop() { return values_[head_++ % kDepth]; }

 private:
  std::array<T, kDepth> values_{};
  size_t head_ = 0;
  size_t tail_ = 0;
};

struct Queue : fid_cq {
  Ring<fi_cq_data_entry> entries;
};

struct Space {
  void* data;
  void* context;
};

struct Endpoint : fid_ep {
  fi_addr_t address = 0;  // what fi_av_insert returns for it, at every endpoint
  Queue* queue = nullptr;
  Ring<Space> receives;
};

std::vector<Endpoint*> endpoints;  // by address

template <class Object>
Object& as(auto* handle) {
  return *reinterpret_cast<Object*>(handle);
}

template <class Object, class Handle>
Object& open(Handle** made, size_t kind) {
  static fi_ops calls = [] {
    fi_ops table{};
    table.size = sizeof table;
    table.close = [](fid* handle) { return delete &as<Object>(handle), 0; };
    table.bind = [](fid* handle, fid* other, uint64_t) {
      if (other->fclass == FI_CLASS_CQ) as<Endpoint>(handle).queue = &as<Queue>(other);
      return 0;
    };
    table.control = [](fid*, int command, void*) { return command == FI_ENABLE ? 0 : -FI_ENOSYS; };
    return table;
  }();
  auto* object = new Object{};
  object->fid = {kind, nullptr, &calls};
  *made = object;
  return *object;
}

ssize_t inject(fid_ep* /*from*/, const void* data, size_t bytes, fi_addr_t to) {
  Endpoint& target = *endpoints[to];
  if (target.receives.empty()) return -FI_EAGAIN;
  const Space space = target.receives.pop();
  std::memcpy(space.data, data, std::min(bytes, kDeliveredBytes));
  target.queue->entries.push({space.context, FI_RECV, bytes, nullptr, 0});
  return 0;
}

ssize_t send(fid_ep* from, const void* data, size_t bytes, void* /*descriptor*/, fi_addr_t to, void* context) {
  const ssize_t code = inject(from, data, bytes, to);
  if (code == 0) as<Endpoint>(from).queue->entries.push({context, FI_SEND, 0, nullptr, 0});
  return code;
}

ssize_t receive(fid_ep* at, void* data, size_t /*bytes*/, void* /*descriptor*/, fi_addr_t /*from*/, void* context) {
  as<Endpoint>(at).receives.push({data, context});
  return 0;
}

ssize_t write(fid_ep* from, const fi_msg_rma* message, uint64_t /*flags*/) {
  ++writes;
  Endpoint& target = *endpoints[message->addr];
  target.queue->entries.push({nullptr, FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, 0, nullptr, message->data});
  as<Endpoint>(from).queue->entries.push({message->context, FI_WRITE, 0, nullptr, 0});
  return 0;
}

int openEndpoint(fid_domain* /*domain*/, fi_info* /*info*/, fid_ep** made, void* /*context*/) {
  static fi_ops_msg messages{};
  static fi_ops_rma memory{};
  static fi_ops_cm names{};
  static fi_ops_ep options{};
  messages.inject = inject;
  messages.send = send;
  messages.recv = receive;
  memory.writemsg = write;
  names.getname = [](fid_t handle, void* address, size_t* bytes) {
    *bytes = sizeof(fi_addr_t);
    std::memcpy(address, &as<Endpoint>(handle).address, *bytes);
    return 0;
  };
  options.getopt = [](fid_t, int, int, void*, size_t*) { return -FI_ENOPROTOOPT; };
  options.setopt = [](fid_t, int, int, const void*, size_t) { return -FI_ENOPROTOOPT; };
  auto& endpoint = open<Endpoint>(made, FI_CLASS_EP);
  endpoint.address = endpoints.size();
  endpoints.push_back(&endpoint);
  endpoint.msg = &messages;
  endpoint.rma = &memory;
  endpoint.cm = &names;
  endpoint.ops = &options;
  return 0;
}

int openQueue(fid_domain* /*domain*/, fi_cq_attr* /*attributes*/, fid_cq** made, void* /*context*/) {
  static fi_ops_cq calls{};
  calls.read = [](fid_cq* handle, void* space, size_t most) -> ssize_t {
    Ring<fi_cq_data_entry>& entries = as<Queue>(handle).entries;
    size_t count = 0;
    while (count < most && !entries.empty()) static_cast<fi_cq_data_entry*>(space)[count++] = entries.pop();
    return count > 0 ? static_cast<ssize_t>(count) : -FI_EAGAIN;
  };
  calls.readerr = [](fid_cq*, fi_cq_err_entry*, uint64_t) -> ssize_t { return -FI_EAGAIN; };
  open<Queue>(made, FI_CLASS_CQ).ops = &calls;
  return 0;
}

int openAddressVector(fid_domain* /*domain*/, fi_av_attr* /*attributes*/, fid_av** made, void* /*context*/) {
  static fi_ops_av calls{};
  calls.insert = [](fid_av*, const void* address, size_t, fi_addr_t* result, uint64_t, void*) {
    std::memcpy(result, address, sizeof *result);
    return 1;
  };
  open<fid_av>(made, FI_CLASS_AV).ops = &calls;
  return 0;
}

int openDomain(fid_fabric* /*fabric*/, fi_info* /*info*/, fid_domain** made, void* /*context*/) {
  static fi_ops_domain calls{};
  static fi_ops_mr registrations{};
  calls.av_open = openAddressVector;
  calls.cq_open = openQueue;
  calls.endpoint = openEndpoint;
  registrations.reg = [](fid*, const void*, size_t, uint64_t, uint64_t, uint64_t key, uint64_t, fid_mr** region,
                         void*) {
    open<fid_mr>(region, FI_CLASS_MR).key = key;
    return 0;
  };
  auto& domain = open<fid_domain>(made, FI_CLASS_DOMAIN);
  domain.ops = &calls;
  domain.mr = &registrations;
  return 0;
}

int openFabric(fi_fabric_attr* /*attributes*/, fid_fabric** made, void* /*context*/) {
  static fi_ops_fabric calls{};
  calls.domain = openDomain;
  open<fid_fabric>(made, FI_CLASS_FABRIC).ops = &calls;
  return 0;
}

// $NULL_FABRIC_NICS of them, or one.
int getInfo(uint32_t /*version*/, const char* /*node*/, const char* /*service*/, uint64_t /*flags*/,
            const fi_info* hints, fi_info** list) {
  if (hints == nullptr || hints->ep_attr->type != FI_EP_RDM || (hints->caps & (FI_TAGGED | FI_HMEM)) != 0)
    return -FI_ENODATA;
  const char* nics = std::getenv("NULL_FABRIC_NICS");
  *list = nullptr;
  for (int nic = nics != nullptr ? std::atoi(nics) : 1; nic-- > 0;) {
    fi_info* info = fi_allocinfo();
    info->caps = hints->caps;
    info->tx_attr->size = info->rx_attr->size = kDepth;
    info->tx_attr->inject_size = 128;
    info->ep_attr->type = FI_EP_RDM;
    info->ep_attr->max_msg_size = size_t{1} << 30;
    info->fabric_attr->name = strdup("null");
    info->domain_attr->name = strdup(("null" + std::to_string(nic)).c_str());
    info->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR;
    info->domain_attr->mr_key_size = info->domain_attr->cq_data_size = 8;
    info->next = *list;
    *list = info;
  }
  return 0;
}

}  // namespace
}  // namespace weft::null_fabric

#pragma GCC visibility push(default)

extern "C" uint64_t nullFabricWrites() { return weft::null_fabric::writes; }

// NOLINTNEXTLINE(readability-identifier-naming): libfabric looks for this name
extern "C" fi_provider* fi_prov_ini() {
  using namespace weft::null_fabric;
  constexpr uint32_t kAboveAnyRelease = FI_VERSION(99, 0);
  static fi_provider provider{kAboveAnyRelease, kAboveAnyRelease, {}, "null", getInfo, openFabric, nullptr};
  return &provider;
}

#pragma GCC visibility pop
