// The one way to pass an error up.
#pragma once

#include <type_traits>
#include <utility>

#include "base/text.h"
#include "weft/status.h"

// The value of a Result, or nothing for a Status. On an error, the enclosing function returns that error instead.
#define WEFT_TRY(...)                                                                   \
  __extension__({                                                                       \
    auto tried = (__VA_ARGS__);                                                         \
    if (::weft::base::hasFailed(tried)) return ::weft::base::errorOf(std::move(tried)); \
    ::weft::base::valueOf(std::move(tried));                                            \
  })

namespace weft {

template <class... Args>
tl::unexpected<Error> fail(Status status, fmt::format_string<Args...> pattern, Args&&... arguments) {
  return failure(status, base::format(pattern, std::forward<Args>(arguments)...));
}

}  // namespace weft

namespace weft::base {

inline bool hasFailed(Status status) { return status != Status::Ok; }
inline Status errorOf(Status status) { return status; }
inline void valueOf(Status /*status*/) {}

template <class T>
bool hasFailed(const Result<T>& result) {
  return !result;
}
template <class T>
tl::unexpected<Error> errorOf(Result<T>&& result) {
  return failure(std::move(result.error()));
}
template <class T>
T valueOf([[maybe_unused]] Result<T>&& result) {
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

}  // namespace weft::base
