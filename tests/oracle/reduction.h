// What a reduction must yield, worked out from docs/numerics.md by other means than src/reduce uses: a narrow float is
// looked up in a table of all its values, and rounded by a search for the nearest.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace weft::oracle {

// Numbered as NCCL numbers them.
enum class Type { Int8, Uint8, Int32, Uint32, Int64, Uint64, Float16, Float32, Float64, BFloat16, E4M3, E5M2 };
enum class Operation { Sum, Product, Max, Min };

inline constexpr int kTypes = 12;
inline constexpr int kOperations = 4;

const char* nameOf(Type type);
const char* nameOf(Operation operation);
size_t widthOf(Type type);
bool isFloat(Type type);

// For floating-point types.
double valueOf(Type type, uint64_t code);
uint64_t nearestCode(Type type, double value);

uint64_t codeAt(Type type, const std::byte* array, size_t index);
void setCodeAt(Type type, std::byte* array, size_t index, uint64_t code);

// Mostly numbers of like size, whose sum depends on the order, among zeros, infinities, NaNs, extremes and random bits.
void fillWithSamples(Type type, uint64_t seed, std::byte* array, size_t elements);

void reduce(Type type, Operation operation, std::span<const std::byte* const> inputs, std::byte* output,
            size_t elements);

}  // namespace weft::oracle
