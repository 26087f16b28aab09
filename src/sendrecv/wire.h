// The SENDRECV protocol's wire format.
//
// A large message travels in pieces with consecutive tags. A piece is sent only after its receive has been posted,
// since one unexpected message can hold up a whole connection.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "fabric/fabric.h"
#include "match/wire.h"

namespace weft::sendrecv {

inline constexpr uint64_t kTagMask = (uint64_t{1} << 48) - 1;

// How a message is cut. The receiver chooses.
struct Cut {
  uint64_t firstTag = 0;
  uint32_t pieceBytes = 0;

  [[nodiscard]] uint32_t piecesIn(size_t messageBytes) const {
    return static_cast<uint32_t>((messageBytes + pieceBytes - 1) / pieceBytes);
  }
  [[nodiscard]] size_t offsetOf(uint32_t piece) const { return size_t{piece} * pieceBytes; }
  [[nodiscard]] size_t bytesOf(uint32_t piece, size_t messageBytes) const {
    return std::min<size_t>(pieceBytes, messageBytes - offsetOf(piece));
  }
  [[nodiscard]] uint64_t tagOf(uint32_t piece) const { return (firstTag + piece) & kTagMask; }

  static void fields(auto& self, auto& io) {
    io(self.firstTag, self.pieceBytes);
    io.require(self.pieceBytes > 0);
  }
};

// The terms of a grant.
struct Terms {
  link::LaneName lane;  // where the receives are posted
  Cut cut;
  uint32_t readyPieces = 0;

  static void fields(auto& self, auto& io) { io(self.lane, self.cut, self.readyPieces); }
};

// Receiver to sender: more receives have been posted.
struct Ready {
  static constexpr uint8_t kType = match::kFirstMoverType;
  uint64_t firstTag = 0;
  uint32_t readyPieces = 0;  // in all

  static void fields(auto& self, auto& io) { io(self.firstTag, self.readyPieces); }
};

}  // namespace weft::sendrecv
