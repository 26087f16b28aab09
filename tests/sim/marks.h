// Rare situations, counted so that a test can tell whether the seeds still reach them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace weft::sim {

enum class Mark : uint8_t {
  MessageLost,
  MessageDuplicated,
  WriteLandedYetFailed,
  WriteLandedAfterGivenUp,
  WriteStoppedByFence,
  WriteFencedHalfway,
  NoticeLost,
  AddressReused,
  ConnectionStuck,
  PortRefused,
  RegistrationRefused,
  SocketReset,
  DialRefused,
  CreditRanOut,
  SmallMessageWritten,
  StripeQueried,
  NoticesDoubted,
  PieceResent,
  SendWithdrawn,
  TagRanAhead,
  OversizeReported,
  AbortedInFlight,
  ArrivedAfterClose,
  ConnectFailed,
  PeerLossReported,
  HugeMessageReceived,
  LlBufferWritten,
  CopiedToGpu,
  FlushedByReading,
  ReadStoppedByFence,
};

inline constexpr std::array kMarkNames = std::to_array<std::string_view>({
    "a message was lost",
    "a message was duplicated",
    "a write landed yet failed",
    "a write landed after its sender gave it up",
    "a fence stopped a write",
    "a fence stopped a write halfway",
    "a notice was lost with its port",
    "an address was reused",
    "a connection stayed stuck after healing",
    "a port could not be opened",
    "a registration was refused",
    "a side socket was reset",
    "a dial was refused",
    "a small message went without credit",
    "a small message was written into its buffer",
    "a stripe was asked about",
    "a receiver doubted its notices",
    "a tagged piece was sent again",
    "a send was withdrawn",
    "a tag ran ahead of its group",
    "an oversize message was reported",
    "a comm was aborted with requests in flight",
    "a message arrived after its comm closed",
    "a connect failed",
    "a lost peer was reported",
    "a message above 4 MiB arrived",
    "a NIC that keeps order wrote straight to a buffer of LL",
    "a small message was read into a GPU",
    "a read flushed a GPU",
    "a fence stopped a read",
});
static_assert(kMarkNames.size() == static_cast<size_t>(Mark::ReadStoppedByFence) + 1);

using MarkCounts = std::array<uint64_t, kMarkNames.size()>;

}  // namespace weft::sim
