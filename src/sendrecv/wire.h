// The SENDRECV protocol's wire format.
//
// A large message travels in pieces with consecutive tags. A piece is sent only after its receive has been posted,
// since one unexpected message can hold up a whole connection.
//
// A lane can close under a message: for a fault, or for the sake of another comm or peer. Only the receiver knows what
// has arrived then, so it asks for the rest on the next lane, and the sender keeps the source until it hears Received.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "link/wire.h"

namespace weft::sendrecv {

inline constexpr uint64_t kTagMask = (uint64_t{1} << 48) - 1;

// How a message is cut into pieces. The receiver chooses. The first tag also names the message.
struct PieceLayout {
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

// What follows a p2p::Grant.
struct GrantBody {
  link::LaneId lane;  // where the receives are posted
  PieceLayout layout;
  uint32_t readyPieces = 0;

  static void fields(auto& self, auto& io) { io(self.lane, self.layout, self.readyPieces); }
};

// More receives have been posted. If the lane is a new one, the sender goes back to `firstPiece`.
struct Ready {
  static constexpr uint8_t kType = link::messageType(link::Addressee::BulkSender, 0);
  uint64_t firstTag = 0;
  link::LaneId lane;
  uint32_t firstPiece = 0;   // that was posted on this lane
  uint32_t readyPieces = 0;  // counted from the start of the message

  static void fields(auto& self, auto& io) { io(self.firstTag, self.lane, self.firstPiece, self.readyPieces); }
};

// All of the message has arrived.
struct Received {
  static constexpr uint8_t kType = link::messageType(link::Addressee::BulkSender, 1);
  uint64_t firstTag = 0;

  static void fields(auto& self, auto& io) { io(self.firstTag); }
};

// A piece has arrived on that lane with a wrong checksum. The receiver closes the lane next.
struct PieceDamaged {
  static constexpr uint8_t kType = link::messageType(link::Addressee::BulkSender, 2);
  link::LaneId lane;

  static void fields(auto& self, auto& io) { io(self.lane); }
};

}  // namespace weft::sendrecv
