// Nearly every error ends a command, so the tool passes errors up far more often than it handles them.
#pragma once

#include <type_traits>
#include <utility>

#include "base/text.h"
#include "weft/status.h"

// The value of a Result. If it holds an error instead, the enclosing function returns that.
#define WEFT_TRY(...)                                             \
  __extension__({                                                 \
    auto tried = (__VA_ARGS__);                                   \
    if (!tried) return ::weft::failure(std::move(tried.error())); \
    ::weft::cli::valueOf(tried);                                  \
  })

namespace weft::cli {

template <class T>
T valueOf([[maybe_unused]] Result<T>& result) {
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

template <class... Args>
tl::unexpected<Error> fail(Status status, fmt::format_string<Args...> pattern, Args&&... arguments) {
  return failure(status, base::format(pattern, std::forward<Args>(arguments)...));
}

}  // namespace weft::cli
