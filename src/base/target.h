// Compiles the functions between the two macros for more instructions than the rest of the library may use.
// Include all other headers before it, or their inline functions could reach a CPU that lacks those instructions.
#pragma once

#define WEFT_PRAGMA(text) _Pragma(#text)

#if defined(__clang__)
#define WEFT_BEGIN_TARGET(features) \
  WEFT_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define WEFT_END_TARGET WEFT_PRAGMA(clang attribute pop)
#else
#define WEFT_BEGIN_TARGET(features) WEFT_PRAGMA(GCC push_options) WEFT_PRAGMA(GCC target(features))
#define WEFT_END_TARGET WEFT_PRAGMA(GCC pop_options)
#endif
