// The wire format of one-sided operations. Each rank has one comm to every rank of its group, itself included.
//
// After a Hello, a comm carries batches. A batch is a Header and, if that has any Put or Reply, a body: their bytes,
// one after another. The comm delivers each message once and in order, so the target needs no numbers of its own to add
// a signal exactly once, and after all that came before it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/codec.h"

namespace weft::rma {

inline constexpr int kHeaderTag = 0;
inline constexpr int kBodyTag = 1;

inline constexpr size_t kMaxEntries = 32;
inline constexpr size_t kMaxHeaderBytes = 768;  // with room to spare for a body of one word
inline constexpr size_t kMaxOpenGets = 1024;    // from one rank at another
inline constexpr size_t kSignalBytes = sizeof(uint64_t);

struct Hello {
  uint32_t rank = 0;
  uint32_t ranks = 0;

  static void fields(auto& self, auto& io) { io(self.rank, self.ranks); }
};

struct Entry {
  enum class Kind : uint8_t {
    // A body has the bytes of several Puts only if all their windows are staged at the target.
    Put,     // `amount` bytes of the body go to `offset` in `window`
    Reply,   // the body is the next `amount` bytes of the oldest open Get
    Signal,  // adds `amount` to the word at `offset` in `window`
    Get,     // asks for `amount` bytes at `offset` in `window`
    // The sender has registered `amount` bytes as `window`, or has failed to.
    DirectWindow,
    StagedWindow,
    FailedWindow,
    Abort,  // the sender has given up with operations unfinished
  };

  Kind kind = Kind::Put;
  uint32_t window = 0;  // a group's windows are numbered in the order of their registration
  uint64_t offset = 0;
  uint64_t amount = 0;

  static void fields(auto& self, auto& io) {
    io(self.kind, self.window, self.offset, self.amount);
    io.require(self.kind <= Kind::Abort);
  }
};

using Header = base::StaticVector<Entry, kMaxEntries>;

}  // namespace weft::rma
