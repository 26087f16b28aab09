// The implementations of `combine`, one per instruction set.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "weft/collective.h"

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "-ffast-math and -ffinite-math-only would change the results of reductions"
#endif

namespace weft::reduce {

struct Task {
  DataType type;
  Reduction reduction;
  std::span<const std::byte* const> inputs;
  std::byte* output;
  size_t elements;
};

struct Kernel {
  std::string_view name;
  bool (*runsHere)();
  void (*fold)(const Task&);  // expects two inputs or more, and the default floating-point environment
};

extern const Kernel kScalarKernel;
#if defined(__x86_64__)
extern const Kernel kAvx2Kernel;
extern const Kernel kAvx512Kernel;
#elif defined(__AARCH64EL__)
extern const Kernel kNeonKernel;
#endif

// The kernels of this architecture, fastest first. The last is the scalar reference.
std::span<const Kernel* const> allKernels();
const Kernel& bestKernel();

void combineWith(const Kernel& kernel, const Task& task);

}  // namespace weft::reduce
