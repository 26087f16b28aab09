#pragma once

#include <memory>

#include "fabric/fabric.h"
#include "ofi/offer.h"

namespace weft::ofi {

// A domain over all of the offer's NICs, of which there are at most kMaxNics.
Result<std::unique_ptr<fabric::Domain>> openDomain(Offer offer, Waiting waiting);

}  // namespace weft::ofi
