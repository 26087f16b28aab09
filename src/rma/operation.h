#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/fault.h"
#include "base/list.h"
#include "rma/window.h"

namespace weft::rma {

class Group;
struct OfGroup;

// What NCCL gets from createContext. Its contexts need no state, since all operations for one rank keep their order.
struct Context final : Interface {
  explicit Context(Group& of) : group(of) {}

  Group& group;
};

// It is unfinished for as long as it is in some list of its rank's Sender or Receiver.
struct Operation final : Request, base::Link<>, base::Link<OfGroup> {
  enum class Kind : uint8_t {
    Put,  // with or without data, and with or without a signal
    Get,
    Flush,  // waits for the gets before it
    // Nobody tests these two.
    Reply,
    Announcement,
  };

  Operation(Kind what, Context* in) : kind(what), context(in) {}

  Status test(bool& done, int* sizes) override;

  [[nodiscard]] bool isUnfinished() const { return Link<>::linked(); }
  [[nodiscard]] bool hasBytesToSend() const { return kind != Kind::Get && rest.bytes > 0; }
  [[nodiscard]] bool hasCopiedValue() const { return rest.data == value.data(); }

  Kind kind;
  Context* context;  // null if nobody tests it
  uint64_t bytes = 0;
  Piece rest;  // that is in no batch yet
  // NCCL keeps a kernel's inline values in a host window, which it frees before it deregisters it. So a put that is
  // this short takes a copy, and `rest` is that.
  std::array<std::byte, 8> value{};
  // Where a put's `rest` goes.
  uint32_t remoteWindow = 0;
  uint64_t remoteOffset = 0;
  bool isStagedThere = false;
  std::optional<Entry> lastEntry;  // the signal, the request for a get, or the announcement
  base::SharedFault fault;
  uint64_t testedInRound = 0;
};

}  // namespace weft::rma
