#include "stripe/packed_stripe.h"

#include "base/crc32c.h"
#include "pack/pack.h"
#include "stripe/wire.h"

namespace weft::stripe {

bool canPack(const fabric::Traits& traits) {
  return traits.needsChecksums && traits.hasImmediateData && traits.cheapEndpoints && !traits.needsLocalRegion &&
         !traits.landsWholeWords && !traits.landsInOrder128;
}

size_t packStripe(std::span<const std::byte> stripe, uint32_t immediate, std::span<std::byte> space) {
  static_assert(sizeof(PackedHeader) == pack::kHeaderBytes);
  const size_t leastSaved = stripe.size() / 32;
  const size_t bytes = pack::pack(stripe, space.first(stripe.size() - leastSaved));
  if (bytes != 0) base::Writer{space}(PackedHeader{static_cast<uint32_t>(bytes), base::crc32c(stripe, immediate)});
  return bytes;
}

void unpackStripe(std::span<std::byte> place, fabric::Completion& write) {
  const std::optional<PackedHeader> header = base::Reader(place).read<PackedHeader>();
  if (!header || header->bytes > place.size()) return;
  if (base::crc32c(place.first(header->bytes), write.value) != write.checksum) return;
  if (!pack::unpackInPlace(place, header->bytes)) return;
  write.value &= ~ImmediateData::kPackedBit;
  write.checksum = header->checksum;
}

}  // namespace weft::stripe
