// Errors are values. The data path returns a bare Status; set-up code returns a Result, which also says why.
#pragma once

#include <cstdint>
#include <string>
#include <tl/expected.hpp>
#include <utility>

namespace weft {

// clang-format off
enum class [[nodiscard]] Status : uint8_t {
  Ok,
  SystemError,      // this host lacks something: a NIC, a descriptor, memory
  InternalError,    // a bug in Weft
  InvalidArgument,  // one call was malformed
  InvalidUsage,     // calls or settings that do not fit together
  RemoteError,      // the peer, or the way to it
};
// clang-format on

struct Error {
  Status status = Status::InternalError;
  std::string message;  // for the user: the cause and, where known, what to change
};

template <class T>
class [[nodiscard]] Result : public tl::expected<T, Error> {
 public:
  using tl::expected<T, Error>::expected;
};

inline tl::unexpected<Error> failure(Error error) { return tl::unexpected<Error>(std::move(error)); }
inline tl::unexpected<Error> failure(Status status, std::string message) {
  return failure(Error{status, std::move(message)});
}

}  // namespace weft
