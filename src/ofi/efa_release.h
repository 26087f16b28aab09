// How the releases of the efa provider differ. This is about its own protocol, which efa-direct does without.
#pragma once

#include <rdma/fabric.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "fabric/fabric.h"

namespace weft::ofi {

struct EfaRelease {
  // The largest message that fits one packet on every EFA NIC, rounded down to 8 KiB and Weft's headers.
  static constexpr size_t kOnePacketBytes = 8320;
  // A larger message needs an answer from its receiver, and a send that waits for one may never end.
  static constexpr size_t kUnansweredBytes = 65536;

  // It takes no more sends than this that wait for a peer's handshake.
  static constexpr size_t kSendsBeforeHandshake = 16;
  // An address begins with its NIC's GID, and the number of its queue pair.
  static constexpr size_t kGidBytes = 16;
  static constexpr size_t kQueuePairBytes = kGidBytes + 2;

  // An address on the same NIC, of a queue pair that no NIC has. Each `variant` gives another.
  static fabric::Address withoutEndpoint(const fabric::Address& address, uint8_t variant) {
    fabric::Address absent{address.size, {}};
    std::copy_n(address.bytes.begin(), kGidBytes, absent.bytes.begin());
    absent.bytes[kGidBytes] = ~std::byte{variant};
    absent.bytes[kGidBytes + 1] = ~std::byte{};
    return absent;
  }

  // A provider's version has the library's major and minor numbers in its upper half, as in 122 for 1.22.
  static EfaRelease of(const fi_info& info) {
    const uint32_t number = FI_MAJOR(info.fabric_attr->prov_version);
    return {FI_VERSION(number / 100, number % 100)};
  }

  // fi_domain allocates and frees GPU memory, and so waits for running kernels, which may be waiting for Weft.
  [[nodiscard]] bool callsCudaInEachDomain() const { return version < FI_VERSION(2, 0); }
  // Later releases read them only when they start; see suggestEfaThresholds.
  [[nodiscard]] bool readsThresholdsInEachDomain() const { return version < FI_VERSION(2, 0); }
  // It aborts the process on a message that overtakes more than FI_EFA_RECVWIN_SIZE others.
  [[nodiscard]] bool abortsOnEarlyMessages() const { return version < FI_VERSION(2, 0); }
  // Its lists are corrupted if a message of several packets fails, or if the sender closes meanwhile. So each message
  // must be one packet, or be read by its receiver.
  [[nodiscard]] bool mishandlesLongMessages() const { return version < FI_VERSION(2, 3); }
  // fi_close crashes on a message that has been received in part, or has failed.
  [[nodiscard]] bool crashesOnPartialMessage() const { return version < FI_VERSION(2, 1); }
  // fi_close retries for ever a packet that a stopped peer has no room for.
  [[nodiscard]] bool retriesWhileClosing() const { return version < FI_VERSION(2, 3); }
  // fi_close spins until the NIC is done with every packet. Later releases wait only for those that confirm a message.
  [[nodiscard]] bool closeWaitsForSends() const { return version < FI_VERSION(2, 5); }
  // It puts the address of an unknown sender into the caller's address vector, unseen; see EfaHiddenAddresses.
  [[nodiscard]] bool insertsAddressesItself() const { return version < FI_VERSION(2, 3); }
  // Removing an address corrupts the address vector if a later one has the same NIC and queue pair number.
  [[nodiscard]] bool removesWrongAddress() const { return version < FI_VERSION(2, 6); }
  // It keeps unknown senders in a second address vector, and removes one from there when the caller inserts it. That
  // removal has the same fault, and the caller can do nothing about it. So no peer may be sent to before it knows us.
  [[nodiscard]] bool crashesOnUnknownSenders() const { return !insertsAddressesItself() && removesWrongAddress(); }

  uint32_t version = 0;  // as FI_VERSION makes it
};

}  // namespace weft::ofi
