#pragma once

#include <cstdint>
#include <utility>

#include "weft/status.h"

namespace weft::ofi {

// Why a provider is passed over. The message is worded to follow the provider's name.
struct Rejection : Error {
  enum class Cause : uint8_t {
    Unavailable,  // this host or its libfabric lacks it
    Unwanted,     // the user has chosen other NICs
    Broken,       // it is there, but does not open, or a setting that is meant for it leaves it useless
  };

  // NOLINTNEXTLINE(google-explicit-constructor): so that WEFT_TRY passes an Error up as one
  Rejection(Error error, Cause why = Cause::Unavailable) : Error(std::move(error)), cause(why) {}

  Cause cause;
};

template <class T>
using OrRejection = tl::expected<T, Rejection>;

inline tl::unexpected<Rejection> rejected(Rejection::Cause cause, Error error) {
  return tl::unexpected<Rejection>(Rejection(std::move(error), cause));
}

}  // namespace weft::ofi
