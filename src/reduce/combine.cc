#include "reduce/combine.h"

#include <array>
#include <cstring>

#include "reduce/kernel.h"

#if !defined(__x86_64__)
#include <cfenv>
#endif

namespace weft::reduce {
namespace {

// Rounds to nearest, keeps subnormals and traps on nothing, whatever the application chose for this thread, and then
// gives the thread its modes and flags back.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

#if defined(__x86_64__)
  // fesetenv would also load the x87 state, which is slow and plays no part.
  DefaultFloatEnvironment() { __builtin_ia32_ldmxcsr(kDefaultMxcsr); }
  ~DefaultFloatEnvironment() { __builtin_ia32_ldmxcsr(saved_); }

 private:
  static constexpr unsigned kDefaultMxcsr = 0x1f80;
  unsigned saved_ = __builtin_ia32_stmxcsr();
#else
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
#endif
};

const Kernel& firstThatRunsHere() {
  for (const Kernel* kernel : allKernels()) {
    if (kernel->runsHere()) return *kernel;
  }
  return kScalarKernel;
}

}  // namespace

std::span<const Kernel* const> allKernels() {
#if defined(__x86_64__)
  static constexpr std::array kAll{&kAvx512Kernel, &kAvx2Kernel, &kScalarKernel};
#elif defined(__AARCH64EL__)
  static constexpr std::array kAll{&kNeonKernel, &kScalarKernel};
#else
  static constexpr std::array kAll{&kScalarKernel};
#endif
  return kAll;
}

const Kernel& bestKernel() {
  static const Kernel& best = firstThatRunsHere();
  return best;
}

void combineWith(const Kernel& kernel, const Task& task) {
  if (task.elements == 0) return;
  if (task.inputs.size() == 1) {
    std::memcpy(task.output, task.inputs.front(), task.elements * widthOf(task.type));
    return;
  }
  const DefaultFloatEnvironment environment;
  kernel.fold(task);
}

void combine(DataType type, Reduction reduction, std::span<const std::byte* const> inputs, std::byte* output,
             size_t elements) {
  combineWith(bestKernel(), {type, reduction, inputs, output, elements});
}

}  // namespace weft::reduce
