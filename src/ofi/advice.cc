#include "ofi/advice.h"

#include <rdma/fi_errno.h>

#include <array>

#include "base/text.h"

namespace weft::ofi {
namespace {

struct TransferAdvice {
  std::string_view provider;
  int error;
  Advice advice;
};

constexpr std::array<TransferAdvice, 8> kOnTransfers{{
    {"efa",
     FI_EHOSTUNREACH,
     {"a peer has never answered. Likely cause: the security group, which must allow all traffic to and from itself "
      "(a rule for 0.0.0.0/0 does not cover EFA), or instances in different Availability Zones"}},
    {"efa",
     FI_ECONNABORTED,
     {"a peer has stopped answering. Likely cause: its process ended, or its instance or NIC failed", true}},
    {"efa", FI_ENOTCONN, {"a peer's endpoint is closed. Likely cause: it aborted, or its process ended", true}},
    {"efa", FI_ENORX, {"a peer takes no more messages. Likely cause: its process is stopped or starved of CPU"}},
    {"efa",
     FI_EINVAL,
     {"a NIC refused a transfer. Likely cause: memory that was freed while registered, or ranks with different "
      "instance types, libfabric versions or FI_EFA_ settings"}},
    {"efa", FI_EREMOTEIO, {"a peer's NIC reported a fault. See the kernel log of that instance"}},
    {"cxi",
     FI_EHOSTUNREACH,
     {"a peer cannot be reached. Likely cause: its node or link is down, or the ranks do not share a VNI"}},
    {"verbs", FI_EIO, {"a connection broke. Likely cause: a link is down, or a peer aborted or ended", true}},
}};

struct CallAdvice {
  std::string_view provider;
  std::string_view call;
  std::string_view text;
};

constexpr std::array<CallAdvice, 4> kOnCalls{{
    {"efa", "fi_domain", "In a container, pass in /dev/infiniband and raise the locked memory limit"},
    {"cxi", "fi_domain", "A job needs a CXI service, which its launcher names in SLINGSHOT_VNIS and SLINGSHOT_SVC_IDS"},
    {"verbs", "fi_srx_context", "If the NIC has no shared receive queues, try rxm, with FI_PROVIDER='verbs;ofi_rxm'"},
    {"verbs;ofi_rxm", "fi_enable",
     "If the NIC cannot have a completion queue as large as rxm wants, set FI_UNIVERSE_SIZE to 127 or less"},
}};

}  // namespace

int errorOfTransfer(std::string_view provider, int error, int providerError) {
  // The statuses of an EFA NIC. libfabric 1.22 reports the first as FI_EHOSTUNREACH, and does not know the second.
  constexpr int kStoppedAnswering = 13;
  constexpr int kNeverAnswered = 15;
  if (provider != "efa") return error;
  if (providerError == kStoppedAnswering) return FI_ECONNABORTED;
  return providerError == kNeverAnswered ? FI_EHOSTUNREACH : error;
}

Advice adviceOnTransfer(std::string_view provider, int error) {
  for (const TransferAdvice& known : kOnTransfers) {
    if (known.provider == provider && known.error == error) return known.advice;
  }
  return {};
}

Error withAdvice(std::string_view provider, Error error) {
  for (const CallAdvice& known : kOnCalls) {
    if (known.provider == provider && error.message.starts_with(known.call)) {
      error.message += base::format(". {}", known.text);
    }
  }
  return error;
}

}  // namespace weft::ofi
