// Checks the scalar reference against known values and an independent oracle, and every kernel that this CPU can run
// against the reference. It does without Catch2, so that it also builds for another architecture.
//
//   reduce [KERNEL...]   also fails unless the named kernels were among those checked
#include <algorithm>
#include <cfenv>
#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "oracle/reduction.h"
#include "reduce/combine.h"
#include "reduce/kernel.h"
#include "unit/require.h"

namespace weft::reduce {
namespace {

using oracle::Operation;
using oracle::Type;
using test::require;
using Bytes = std::vector<std::byte>;
using Inputs = std::vector<const std::byte*>;

constexpr size_t kMargin = 64;
constexpr std::byte kUntouched{0xa5};

struct Trial {
  Type type;
  Operation operation;
  Inputs inputs;
  size_t elements;

  Bytes blankOutput() const { return Bytes(elements * oracle::widthOf(type) + 2 * kMargin, kUntouched); }
  size_t outputOffset() const { return kMargin / 2 + elements % 32; }

  Bytes byOracle() const {
    Bytes output = blankOutput();
    oracle::reduce(type, operation, inputs, output.data() + outputOffset(), elements);
    return output;
  }

  Bytes by(const Kernel& kernel) const {
    Bytes output = blankOutput();
    combineWith(kernel, {static_cast<DataType>(type), static_cast<Reduction>(operation), inputs,
                         output.data() + outputOffset(), elements});
    return output;
  }

  void checkKernels(const Bytes& expected) const {
    for (const Kernel* kernel : allKernels()) {
      if (!kernel->runsHere()) continue;
      const Bytes actual = by(*kernel);
      if (std::memcmp(actual.data(), expected.data(), actual.size()) == 0) continue;
      std::printf("%s: %s of %zu inputs of %zu %s\n", kernel->name.data(), nameOf(operation), inputs.size(), elements,
                  nameOf(type));
      explain(actual.data() + outputOffset(), expected.data() + outputOffset());
    }
  }

  void explain(const std::byte* actual, const std::byte* expected) const {
    size_t index = 0;
    while (index < elements && codeAt(type, actual, index) == codeAt(type, expected, index)) ++index;
    require(index < elements, "it wrote outside the output");
    for (const std::byte* input : inputs) std::printf("%#" PRIx64 " ", codeAt(type, input, index));
    std::printf("at %zu gave %#" PRIx64 ", not %#" PRIx64 "\n", index, codeAt(type, actual, index),
                codeAt(type, expected, index));
    require(false, "wrong result");
  }
};

// Inputs that are built element by element.
class Columns {
 public:
  Columns(Type type, size_t inputs, size_t elements)
      : type_(type), elements_(elements), columns_(inputs, Bytes(elements * oracle::widthOf(type))) {}

  void set(size_t element, std::initializer_list<uint64_t> codes) {
    Bytes* column = columns_.data();
    for (const uint64_t code : codes) setCodeAt(type_, (column++)->data(), element, code);
  }

  Trial trial(Operation operation) const {
    Inputs inputs;
    for (const Bytes& column : columns_) inputs.push_back(column.data());
    return {type_, operation, inputs, elements_};
  }

  void check(Operation operation) const { trial(operation).checkKernels(trial(operation).byOracle()); }

 private:
  Type type_;
  size_t elements_;
  std::vector<Bytes> columns_;
};

void expect(Type type, Operation operation, std::initializer_list<uint64_t> codes, uint64_t result) {
  constexpr size_t kEnoughForVectors = 257;
  Columns columns(type, codes.size(), kEnoughForVectors);
  const Trial trial = columns.trial(operation);
  Bytes expected = trial.blankOutput();
  for (size_t element = 0; element < kEnoughForVectors; ++element) {
    columns.set(element, codes);
    setCodeAt(type, expected.data() + trial.outputOffset(), element, result);
  }
  trial.checkKernels(expected);
}

void knownValues() {
  using enum Type;
  using enum Operation;
  expect(Int8, Sum, {0x7f, 1}, 0x80);
  expect(Int8, Max, {0x80, 1}, 1);
  expect(Uint8, Max, {0x80, 1}, 0x80);
  expect(Uint8, Product, {17, 16}, 16);
  expect(Int32, Product, {0x80000000, 0xffffffff}, 0x80000000);
  expect(Int64, Min, {1, ~uint64_t{0}}, ~uint64_t{0});
  expect(Uint64, Product, {0x100000001, 0x100000001}, 0x200000001);

  expect(Float32, Sum, {0x4b800000, 0x3f800000, 0x3f800000}, 0x4b800000);  // (2^24 + 1) + 1
  expect(Float32, Sum, {0x3f800000, 0x3f800000, 0x4b800000}, 0x4b800001);  // (1 + 1) + 2^24
  expect(Float32, Sum, {0x7f800000, 0xff800000}, 0x7fffffff);              // inf - inf
  expect(Float32, Sum, {0x80000000, 0x80000000}, 0x80000000);              // -0 + -0
  expect(Float32, Product, {0x00800000, 0x3f000000}, 0x00400000);          // a subnormal
  expect(Float32, Max, {0x7f800001, 0xbf800000, 0xffc00000}, 0xbf800000);  // NaN, -1, NaN
  expect(Float32, Min, {0xffc00001, 0x7f800001}, 0x7fffffff);              // only NaNs
  expect(Float32, Max, {0x80000000, 0, 0x80000000}, 0);
  expect(Float32, Min, {0, 0x80000000, 0}, 0x80000000);
  expect(Float32, Sum, {0xff800001}, 0xff800001);                                      // one input is copied
  expect(Float64, Sum, {0x3fb999999999999a, 0x3fc999999999999a}, 0x3fd3333333333334);  // 0.1 + 0.2
  expect(Float64, Product, {0, 0x7ff0000000000000}, 0x7fffffffffffffff);               // 0 * inf

  expect(Float16, Sum, {0x6800, 0x3c00}, 0x6800);           // 2048 + 1 ties down
  expect(Float16, Sum, {0x6801, 0x3c00}, 0x6802);           // 2050 + 1 ties up
  expect(Float16, Sum, {0x6800, 0x3c00, 0x3c00}, 0x6801);   // 2048 + 1 + 1 is rounded once
  expect(Float16, Sum, {0x7bff, 0x4c00}, 0x7c00);           // 65504 + 16
  expect(Float16, Sum, {0x7bff, 0x7bff, 0xfbff}, 0x7bff);   // no overflow on the way
  expect(Float16, Product, {0x0003, 0x3800}, 0x0002);       // 1.5 of the smallest subnormal
  expect(BFloat16, Sum, {0x4380, 0x3f80}, 0x4380);          // 256 + 1
  expect(BFloat16, Sum, {0x4380, 0x3f80, 0x3f80}, 0x4381);  // 256 + 1 + 1
  expect(BFloat16, Sum, {0x7f7f, 0x7b00}, 0x7f80);          // the largest, and half a step
  expect(BFloat16, Sum, {0xffff, 0x3f80}, 0x7fff);          // NaN + 1

  expect(E4M3, Sum, {0x38, 0x38}, 0x40);        // 1 + 1
  expect(E4M3, Sum, {0x70, 0x70}, 0x78);        // 128 + 128, where other formats have infinity
  expect(E4M3, Sum, {0xfe, 0xfe}, 0xfe);        // -448 - 448 saturates
  expect(E4M3, Sum, {0x7e, 0x7e, 0xfe}, 0x7e);  // but not on the way
  expect(E4M3, Product, {0x01, 0x78}, 0x30);    // 2^-9 * 256
  expect(E4M3, Sum, {0xff, 0x38}, 0x7f);        // NaN + 1
  expect(E5M2, Sum, {0x48, 0x3c}, 0x48);        // 8 + 1
  expect(E5M2, Sum, {0x7b, 0x7b}, 0x7b);        // 57344 + 57344 saturates
  expect(E5M2, Sum, {0xfc, 0x3c}, 0xfb);        // and so does -inf + 1
  expect(E5M2, Sum, {0x7c, 0xfc}, 0x7f);        // inf - inf
}

void everyPairOfBytes() {
  for (const Type type : {Type::Int8, Type::Uint8, Type::E4M3, Type::E5M2}) {
    Columns columns(type, 2, 1 << 16);
    for (uint64_t pair = 0; pair < 1 << 16; ++pair) columns.set(pair, {pair & 0xff, pair >> 8});
    for (int operation = 0; operation < oracle::kOperations; ++operation) columns.check(Operation{operation});
  }
}

// Every code comes back as it was, and the point halfway to the next is met from below, exactly, and from above.
void everyCodeAndEveryTie() {
  for (const Type type : {Type::Float16, Type::BFloat16, Type::E4M3, Type::E5M2}) {
    const uint64_t codes = uint64_t{1} << (8 * oracle::widthOf(type));
    const uint64_t sign = codes / 2;
    Columns sums(type, 3, 4 * codes);
    Columns products(type, 2, 3 * codes);
    const uint64_t half = nearestCode(type, 0.5);
    for (uint64_t code = 0; code < codes; ++code) {
      const double value = valueOf(type, code);
      const double next = valueOf(type, (code + 1) % codes);
      const double step = std::isfinite(next) ? next - value : value - valueOf(type, code - 1);
      const uint64_t halfStep = nearestCode(type, step / 2);
      const uint64_t nudge = std::max<uint64_t>(nearestCode(type, std::fabs(step) / 8192), 1);
      sums.set(4 * code, {code, sign, sign});
      sums.set(4 * code + 1, {code, halfStep, sign | nudge});
      sums.set(4 * code + 2, {code, halfStep, 0});
      sums.set(4 * code + 3, {code, halfStep, nudge});
      // Only a product lands between subnormals.
      for (uint64_t i = 0; i < 3; ++i) products.set(3 * code + i, {code, half - 1 + i});
    }
    sums.check(Operation::Sum);
    products.check(Operation::Product);
  }
}

// Each input starts at another alignment and ends with its allocation, where AddressSanitizer sees a read too far.
template <class Check>
void withSamples(size_t inputs, size_t elements, Check check) {
  for (int number = 0; number < oracle::kTypes; ++number) {
    const Type type{number};
    std::vector<Bytes> storage;
    Inputs starts;
    for (size_t input = 0; input < inputs; ++input) {
      const size_t skew = (elements + 7 * input) % 64;
      std::byte* start = storage.emplace_back(skew + elements * oracle::widthOf(type)).data() + skew;
      fillWithSamples(type, elements << 16 | input, start, elements);
      starts.push_back(start);
    }
    for (int operation = 0; operation < oracle::kOperations; ++operation) {
      check(Trial{type, Operation{operation}, starts, elements});
    }
  }
}

void anyLengthAndNumberOfInputs() {
  const auto check = [](const Trial& trial) { trial.checkKernels(trial.byOracle()); };
  for (size_t elements = 0; elements <= 66; ++elements) withSamples(2 + elements % 2, elements, check);
  for (const size_t elements : {127U, 128U, 129U, 255U, 256U, 257U, 511U}) withSamples(2, elements, check);
  for (const size_t inputs : {1U, 2U, 3U, 8U, 17U}) withSamples(inputs, 1031, check);
  withSamples(1025, 259, check);
}

void flushSubnormals() {
#if defined(__x86_64__)
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
  asm volatile("msr fpcr, %0" : : "r"(uint64_t{1} << 24));
#endif
}

void whateverTheCallersEnvironment() {
  for (const int rounding : {FE_UPWARD, FE_TOWARDZERO}) {
    withSamples(2, 1031, [rounding](const Trial& trial) {
      const Bytes expected = trial.byOracle();
      std::fenv_t before{};
      std::fenv_t after{};
      flushSubnormals();
      std::fesetround(rounding);
      std::feclearexcept(FE_ALL_EXCEPT);
      feenableexcept(FE_INVALID | FE_OVERFLOW);
      std::fegetenv(&before);
      trial.checkKernels(expected);
      std::fegetenv(&after);
      std::fesetenv(FE_DFL_ENV);
      require(std::memcmp(&before, &after, sizeof before) == 0, "the caller's modes and flags are kept");
    });
  }
}

void combineUsesTheBestKernel() {
  const auto runsHere = [](const Kernel* kernel) { return kernel->runsHere(); };
  require(&bestKernel() == *std::ranges::find_if(allKernels(), runsHere), "the fastest kernel is chosen");
  const uint32_t terms[] = {40, 2};
  const Inputs inputs{reinterpret_cast<const std::byte*>(terms), reinterpret_cast<const std::byte*>(terms + 1)};
  uint32_t sum = 0;
  combine(DataType::Uint32, Reduction::Sum, inputs, reinterpret_cast<std::byte*>(&sum), 1);
  require(sum == 42, "combine adds");
}

void checkAll(std::vector<std::string_view> demanded) {
  knownValues();
  everyPairOfBytes();
  everyCodeAndEveryTie();
  anyLengthAndNumberOfInputs();
  whateverTheCallersEnvironment();
  combineUsesTheBestKernel();
  for (const Kernel* kernel : allKernels()) {
    std::printf("%s: %s\n", kernel->name.data(), kernel->runsHere() ? "passed" : "not checked, as this CPU lacks it");
    if (kernel->runsHere()) std::erase(demanded, kernel->name);
  }
  require(demanded.empty(), "a kernel that was named did not run");
}

}  // namespace
}  // namespace weft::reduce

int main(int argc, char** argv) { weft::reduce::checkAll({argv + 1, argv + argc}); }
