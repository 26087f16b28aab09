// The collectives that a device offers, free of NCCL's types and versions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "weft/status.h"
#include "weft/transport.h"

namespace weft {

// Both are numbered as NCCL numbers them.
enum class DataType : uint8_t {
  Int8,
  Uint8,
  Int32,
  Uint32,
  Int64,
  Uint64,
  Float16,
  Float32,
  Float64,
  BFloat16,
  Float8E4M3,
  Float8E5M2,
};
enum class Reduction : uint8_t { Sum, Product, Max, Min };

inline constexpr size_t kDataTypes = 12;
inline constexpr size_t kReductions = 4;

constexpr size_t widthOf(DataType type) {
  switch (type) {
    case DataType::Int64:
    case DataType::Uint64:
    case DataType::Float64:
      return 8;
    case DataType::Int32:
    case DataType::Uint32:
    case DataType::Float32:
      return 4;
    case DataType::Float16:
    case DataType::BFloat16:
      return 2;
    default:
      return 1;
  }
}

enum class CollectiveKind : uint8_t { AllReduce, AllGather, ReduceScatter };

// What all ranks must agree on. The window is a range of a virtual array, of which each rank owns `bytesPerRank`.
// An all-reduce has no owners, and its window starts at zero.
struct Collective {
  CollectiveKind kind = CollectiveKind::AllReduce;
  DataType type = DataType::Uint8;
  Reduction reduction = Reduction::Sum;
  uint64_t bytesPerRank = 0;
  uint64_t windowOffset = 0;
  uint64_t windowBytes = 0;

  bool operator==(const Collective&) const = default;
};

// A rank's end of a group. All ranks start the same collectives in the same order. Thread-safe.
//
// Ending an unfinished collective, by deregistering or closing, fails the group on all ranks. After a close with none
// unfinished, the other ranks still finish theirs.
class CollComm : public BasicComm {
 public:
  // Takes every call, however many are unfinished. `input` and `output` are each laid end to end. They cover the
  // window, except that an all-gather's input and a reduce-scatter's output cover only this rank's part of it, and may
  // be longer.
  virtual Status start(const Collective& collective, std::span<const Extent> input, std::span<const Extent> output,
                       Request*& request) = 0;
  // Makes the output of finished collectives visible to the GPU that holds this memory. A null request means
  // "finished".
  virtual Status flush(Registration* registration, Request*& request) = 0;
};

}  // namespace weft
