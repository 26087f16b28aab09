// WEFT_ASSERT(condition, "the rule") states an invariant. A release does not evaluate the condition.
#pragma once

#include <cstdio>
#include <cstdlib>

#ifdef WEFT_ASSERTIONS
#define WEFT_ASSERT(condition, rule) \
  ((condition) ? static_cast<void>(0) : ::weft::base::brokenInvariant(rule, __FILE__, __LINE__))
#else
#define WEFT_ASSERT(condition, rule) static_cast<void>(sizeof(!(condition)))
#endif

namespace weft::base {

[[noreturn]] inline void brokenInvariant(const char* rule, const char* file, int line) {
  static_cast<void>(std::fprintf(stderr, "%s:%d: broken invariant: %s\n", file, line, rule));
  std::abort();
}

}  // namespace weft::base
