#include "link/peer.h"

#include <cerrno>
#include <utility>

#include "base/host_port.h"
#include "base/id_table.h"
#include "base/log.h"

namespace weft::link {
namespace {

// A firewall can refuse too, so a refusal is believed only if the rails then stay silent for this long.
constexpr Time kRefusalGrace = 1s;
// An address that never led to the peer may be another host's, so the other addresses get this long to answer.
constexpr Time kFirstContactGrace = 3500ms;
// A socket does not end when the path is cut first and the process dies second, so long silence makes us dial.
constexpr Time kSilenceBeforeDialling = 1s;
constexpr Time kSilenceWorthAWarning = 60s;
constexpr Time kQuietBeforeResting = 1s;

std::string nameOf(const std::string& host, const IpAddresses& addresses) {
  return base::format("peer {} ({})", base::printable(host), addresses.empty() ? "no address" : addresses[0].text());
}

}  // namespace

Error dialectMismatch(const PeerInfo& ours, const PeerInfo& theirs) {
  if (ours.dialect == theirs.dialect) {
    return {Status::InvalidUsage,
            base::format("{} runs NCCL with {}, but this rank runs it with {}, so they would plan collectives "
                         "differently; give every rank the same kind of NIC, and the same OFI_NCCL_NET_LATENCY, "
                         "NCCL_TUNER_PLUGIN, NCCL_MIN_NCHANNELS and NCCL_MIN_CTAS",
                         nameOf(theirs.host, theirs.bootstrapAddresses), base::printable(theirs.ncclInputs),
                         ours.ncclInputs)};
  }
  return {Status::InvalidUsage,
          base::format("{} runs {}, but this rank runs {}; give every rank the same WEFT_PROTOCOL and FI_PROVIDER, and "
                       "the same build of Weft",
                       nameOf(theirs.host, theirs.bootstrapAddresses), base::printable(theirs.dialect), ours.dialect)};
}

Peer::Peer(Device& device, base::List<PeerBase>& awake, uint64_t remoteDevice, uint64_t token, uint64_t generation)
    : PeerBase(device.scheduler, awake),
      device_(device),
      remoteDevice_(remoteDevice),
      ownInfo_(device.info),
      createdAt_(device.now()),
      bootstrap_(device, token),
      rails_(device, *this),
      channel_(device, *this, rails_),
      outLanes_(device, *this, rails_, channel_, base::IdTable<Peer>::indexOf(token)),
      inLanes_(device, *this, channel_, base::IdTable<Peer>::indexOf(token)) {
  ownInfo_.token = token;
  ownInfo_.generation = generation;
}

void Peer::identify(const std::string& host, const IpAddresses& addresses, uint16_t port) {
  setName(nameOf(host, addresses));
  host_ = host;
  if (!addresses.empty()) address_ = base::HostPort{addresses[0].text(), port}.text();
}

void Peer::dial(const ListenHandle& target) {
  identify(target.host, target.addresses, target.port);
  bootstrap_.aim(target.addresses, target.port,
                 encodeBootstrapMessage({kWireVersion, remoteDevice_, target.listener}, Hello{0, ownInfo_}));
  bootstrap_.tick(false);
}

void Peer::onHello(fabric::SocketId socket, const PeerInfo& info, uint64_t listener) {
  activate();
  bootstrap_.adopt(socket);
  if (!rails_.settled() && listener != 0) soughtListener_ = listener;
  learn(info);
}

void Peer::learn(const PeerInfo& info) {
  if (remoteInfo_) return;
  remoteInfo_ = info;
  identify(info.host, info.bootstrapAddresses, info.bootstrapPort);
  bootstrap_.aim(info.bootstrapAddresses, info.bootstrapPort,
                 encodeBootstrapMessage({kWireVersion, remoteDevice_, 0}, Hello{info.token, ownInfo_}));
  channel_.open(info.token);
  rails_.open(*remoteInfo_);
  outLanes_.plan(info.workers);
}

void Peer::onBootstrapEvent(const fabric::BootstrapEvent& event) {
  activate();
  switch (event.kind) {
    case fabric::BootstrapEvent::Kind::Message:
      if (bootstrap_.isDial(event.socket)) onReply(event.socket, event.message);
      return;
    case fabric::BootstrapEvent::Kind::Refused:
      return onRefused(event.socket);
    case fabric::BootstrapEvent::Kind::Lost:
      bootstrap_.onLost(event.socket, event.error);
      if (!remoteInfo_ && (event.error == EMFILE || event.error == ENFILE)) {
        fail({Status::SystemError, base::format("cannot connect to {}: {}", name(), base::explainErrno(event.error))});
      }
      return;
  }
}

void Peer::onReply(fabric::SocketId socket, std::span<const std::byte> message) {
  base::Reader reader(message);
  const std::optional<Preamble> preamble = reader.read<Preamble>();
  if (!preamble || preamble->device != remoteDevice_) return onRefused(socket);
  if (preamble->version != kWireVersion) return fail(versionMismatch(preamble->version));
  const std::optional<Reply> reply = reader.read<Reply>();
  switch (reply ? reply->verdict : Reply::Verdict::Stranger) {
    case Reply::Verdict::Stranger:
      return onRefused(socket);
    case Reply::Verdict::Forgotten:
      return onForgotten();
    case Reply::Verdict::Mismatch:
      return fail(dialectMismatch(ownInfo_, reply->info));
    case Reply::Verdict::Welcome:
      if (remoteInfo_ && reply->info.generation > remoteInfo_->generation) return onForgotten();
      bootstrap_.onWelcome(socket);
      refusal_.reset();
      return learn(reply->info);
  }
}

void Peer::onForgotten() {
  gone_ = true;
  fail({Status::RemoteError,
        base::format("{} has given up on this rank; its log says why. Likely cause: this process was stopped or cut "
                     "off for longer than WEFT_PEER_TIMEOUT",
                     name())});
}

void Peer::onRefused(fabric::SocketId socket) {
  const std::optional<base::IpAddress> address = bootstrap_.onRefused(socket);
  if (!address) return;
  if (!remoteInfo_ && bootstrap_.refusedEverywhere()) return failAsRefused(address->isLoopback());
  const bool trusted = bootstrap_.hasReached(*address) || rails_.hasReached(*address) || bootstrap_.refusedEverywhere();
  if (refusal_ || (!trusted && rails_.hasReachedAny())) return;
  refusal_ = {device_.now() + (trusted ? kRefusalGrace : kFirstContactGrace), rails_.echoes().round()};
}

void Peer::failAsRefused(bool onLoopback) {
  fail({Status::RemoteError,
        base::format("{} refuses the connection (tried {}). Likely cause: {}", name(), bootstrap_.describeAttempts(),
                     onLoopback
                         ? "its process has ended, or it is on another host and uses only loopback (see WEFT_NICS)"
                         : "its process has ended, the handle is from an earlier run, or a firewall rejects it")});
}

void Peer::onPacket(const PacketHeader& header, std::span<const std::byte> body) {
  if (failed() || !remoteInfo_) return;
  activate();
  channel_.onAcknowledged(header.acknowledged);
  if (header.sequence == 0) return onLoosePacket(body);
  channel_.onSequenced(header.sequence, body, *this);
}

void Peer::onLoosePacket(std::span<const std::byte> body) {
  base::Reader reader(body);
  const std::optional<uint8_t> type = reader.read<uint8_t>();
  if (type == Bundle::kType) return channel_.onBundle(reader, *this);
  if (type != Heartbeat::kType) return;
  if (const std::optional<Heartbeat> heartbeat = reader.read<Heartbeat>()) rails_.onHeartbeat(*heartbeat);
}

bool Peer::onMessage(uint8_t type, base::Reader& reader) {
  return type >= kFirstSessionType ? session_->onMessage(type, reader) : onLaneMessage(type, reader);
}

bool Peer::onLaneMessage(uint8_t type, base::Reader& reader) {
  switch (type) {
    case OpenLane::kType:
      return base::decodeInto<OpenLane>(reader, [&](const auto& message) { return inLanes_.onOpen(message); });
    case FenceLane::kType:
      return base::decodeInto<FenceLane>(reader, [&](const auto& message) { return inLanes_.onFence(message); });
    case LaneReady::kType:
      return base::decodeInto<LaneReady>(reader, [&](const auto& message) { return outLanes_.onReady(message); });
    case LaneLost::kType:
      return base::decodeInto<LaneLost>(reader, [&](const auto& message) { return outLanes_.onLost(message); });
    default:
      return false;
  }
}

Watch Peer::watch() const {
  if (!channel_.drained() || outLanes_.busy() || !rails_.settled() || refusal_) return Watch::Close;
  // A peer that probes may be waiting for answers that are stuck on our rails, which only watching them would show.
  return inUse_ || rails_.probedByPeer() ? Watch::Calm : Watch::None;
}

bool Peer::mayPark() const {
  return device_.now() - busyAt_ > kQuietBeforeResting && rails_.isIdle() && watch() != Watch::Close;
}

void Peer::tick() {
  if (failed()) return;
  if (watch() == Watch::Close || channel_.owesAcknowledgement()) busyAt_ = device_.now();
  bootstrap_.tick(rails_.silence() > kSilenceBeforeDialling);
  if (remoteInfo_) {
    if (const RailSet lost = rails_.tick(watch()); lost.any()) {
      if (!refusal_) rails_.replaceBuffersOf(lost);  // the connections of a process that has ended do not hang
      channel_.onRailsLost(lost);
      outLanes_.onRailsLost(lost);
    }
    channel_.tick();
    outLanes_.tick();
    session_->tick();
    service();
  }
  checkRefusal();
  checkSilence();
}

void Peer::service() {
  if (failed() || !remoteInfo_) return;
  if (rails_.hasBeatsDue()) rails_.sendBeats(channel_.looseHeader());
  if (inUse_) outLanes_.openWanted();
  session_->service();
  channel_.service();
}

void Peer::checkRefusal() {
  if (!refusal_) return;
  if (rails_.echoes().latest() > refusal_->round) {
    refusal_.reset();
  } else if (device_.now() > refusal_->believedAt) {
    if (!remoteInfo_) return failAsRefused(false);
    gone_ = true;
    fail({Status::RemoteError,
          base::format("{} is gone: its port refuses connections and its rails ({}) are silent. Likely cause: its "
                       "process exited, crashed or was killed; see that rank's log",
                       name(), rails_.describeAll())});
  }
}

void Peer::checkSilence() {
  const Time timeout = device_.setup.peerTimeout;
  const Time silence = rails_.echoes().latest() == 0 ? device_.now() - createdAt_ : rails_.silence();
  if (timeout == Time{}) {
    const bool longSilence = silence > kSilenceWorthAWarning;
    if (!std::exchange(silenceReported_, longSilence) && longSilence) {
      base::warn("no answer from {} for {:.0f} s, and WEFT_PEER_TIMEOUT=0 waits for ever; {}", name(), seconds(silence),
                 explainSilence());
    }
    return;
  }
  if (silence < timeout) return;
  fail({Status::RemoteError, base::format("no answer from {} within WEFT_PEER_TIMEOUT ({:g} s); {}", name(),
                                          seconds(timeout), explainSilence())});
}

std::string Peer::explainSilence() const {
  if (!remoteInfo_) {
    return base::format(
        "tried {}. Likely cause: its host is down, its process is stopped, or a firewall or missing route blocks "
        "the way; WEFT_NICS chooses the NICs",
        bootstrap_.describeAttempts());
  }
  std::string cause;
  if (!rails_.obstacle().empty()) {
    cause = rails_.obstacle();
  } else if (const std::string shortage = device_.setup.domain->shortage(); !shortage.empty()) {
    cause = shortage;
  } else if (device_.now() - rails_.lastHeardAt() < rails_.silence() / 2) {
    cause = "packets pass only from it to us; check routes, firewalls and security groups for that direction";
  } else if (rails_.echoes().latest() == 0) {
    cause =
        "a firewall or security group lets the handshake through but not libfabric's traffic, or a rank is out of "
        "descriptors or locked memory (ulimit -n, -l)";
  } else {
    cause = "the network or its host is down, or its process is stopped (under a debugger, set WEFT_PEER_TIMEOUT=0)";
  }
  return base::format("tried rails {}. Likely cause: {}", rails_.describeAll(), cause);
}

void Peer::tearDown() {
  session_->onFailed(takeError());
  outLanes_.dropAll();
  inLanes_.abandon(gone_);
}

}  // namespace weft::link
