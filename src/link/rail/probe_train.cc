#include "link/rail/probe_train.h"

#include <algorithm>

namespace weft::link {

void ProbeTrain::start(size_t packets, size_t packetBytes) {
  packetBytes_ = packetBytes;
  count_ = packets > 1 ? std::min<size_t>(packets + 1, UINT8_MAX) : 1;
  posted_ = 0;
  echo_ = {test_, 0, ++lastNumber_, 0};
  progressAt_ = device_.now();
}

bool ProbeTrain::post(ControlPath& path, const PacketHeader& header) {
  constexpr std::byte kPadding{0x5a};
  const Probe probe{test_, static_cast<uint8_t>(count_), echo_.train};
  const size_t headBytes = base::encodedBytes(header, Probe::kType, probe);
  for (; posted_ < count_ && path.canSend(PacketKind::Probe, device_.now()); ++posted_) {
    Packet* packet = device_.packets.take(count_ > 1 && posted_ == 0 ? headBytes : packetBytes_);
    if (packet == nullptr) return false;
    base::encodeInto(packet->span(), header, Probe::kType, probe);
    // The packet's old bytes may be a user's data. Damage often leaves zeros, which would not show on zeros.
    std::ranges::fill(packet->span().subspan(headBytes), kPadding);
    const bool taken = path.send(PacketKind::Probe, *packet, device_.now());
    packet->release();
    if (!taken) break;
    progressAt_ = device_.now();
  }
  return posted_ < count_ && retriesAtEachPoll(path.backoff(), device_.now());
}

bool ProbeTrain::onEcho(const ProbeEcho& echo) {
  if (echo.train != echo_.train || echo.arrived <= echo_.arrived) return false;
  echo_ = echo;
  progressAt_ = device_.now();
  return true;
}

ProbeTrain::State ProbeTrain::state(Time heardUpTo, Time margin) const {
  constexpr Time kTimeToConnect = 300ms;
  if (hasArrived()) return State::Arrived;
  return heardUpTo - progressAt_ > (posted_ == 0 ? margin + kTimeToConnect : margin) ? State::Lost : State::UnderWay;
}

}  // namespace weft::link
