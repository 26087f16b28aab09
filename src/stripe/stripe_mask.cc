#include "stripe/stripe_mask.h"

#include <algorithm>

#include "base/crc32c.h"
#include "stripe/packed_stripe.h"

namespace weft::stripe {

bool restoreStripe(std::span<std::byte> place, uint32_t mask, fabric::Completion& write) {
  if (place.empty()) return false;
  if (ImmediateData::decode(write.value).isPacked) {
    unpackStripe(place, write);
    if (ImmediateData::decode(write.value).isPacked) return false;
    mask = 0;
  }
  if (mask == 0) return base::crc32c(place, write.value) == write.checksum;
  fabric::MaskedBytes space;
  const std::span<const std::byte> head = fabric::maskStart(place, mask, space);
  if (base::crc32c(place.subspan(head.size()), base::crc32c(head, write.value)) != write.checksum) return false;
  std::ranges::copy(head, place.begin());
  return true;
}

}  // namespace weft::stripe
