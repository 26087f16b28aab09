// The link layer's part of a snapshot. It is written over the last one, so that it seldom allocates.
#include "link/progress_engine.h"
#include "stats/snapshot.h"

namespace weft::link {

void Rails::measure(size_t rail, stats::Rail& into) const {
  using State = stats::Rail::State;
  const Rail& state = rails_[rail];
  into.nic = device_.nics[paths_[rail].local].name;
  into.peerNic = remote_->nics[paths_[rail].remote].name;
  into.state = state.up ? State::Up : paths_[rail].proven || state.reported ? State::Down : State::Connecting;
  into.counters = state.counters;
}

void Peer::measure(stats::Peer& into) const {
  into.id = ownInfo_.generation;
  into.host = host_;
  into.address = address_;
  into.traffic = traffic_;
  into.silence = static_cast<stats::Nanoseconds>(rails_.silence().count());
  into.rails.resize(rails_.count());
  for (size_t rail = 0; rail < rails_.count(); ++rail) rails_.measure(rail, into.rails[rail]);
  session_->measure(into);
}

void Peer::addTo(stats::Traffic& traffic, stats::RailCounters& allRails) {
  traffic += traffic_;
  for (size_t rail = 0; rail < rails_.count(); ++rail) allRails += rails_.counters(rail);
}

void ProgressEngine::measure(stats::Device& into) const {
  into.port = device_.info.bootstrapPort;
  into.traffic = pastTraffic_;
  into.allRails = pastRails_;
  into.peers.resize(peers_.size());
  for (size_t index = 0; index < peers_.size(); ++index) {
    peers_[index]->measure(into.peers[index]);
    peers_[index]->addTo(into.traffic, into.allRails);
  }
}

}  // namespace weft::link
