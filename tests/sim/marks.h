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
  ImmediateLost,
  AddressReused,
  ConnectionStuck,
  EndpointRefused,
  RegistrationRefused,
  SocketReset,
  TcpConnectRefused,
  CreditRanOut,
  SmallMessageWritten,
  StripeQueried,
  ImmediatesMayBeLost,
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
    "an immediate was lost with its endpoint",
    "an address was reused",
    "a connection stayed stuck after healing",
    "an endpoint could not be opened",
    "a registration was refused",
    "a bootstrap socket was reset",
    "a TCP connect was refused",
    "a small message was pulled, since eager credit had run out",
    "a message within the eager limit went as a bulk transfer",
    "a sender asked whether a stripe had landed",
    "a receiver reported that immediates may be lost",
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
