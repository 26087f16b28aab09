// The lanes on which this device sends bulk data to one peer. A lane is a one-way connection on one rail.
#pragma once

#include <algorithm>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "link/control/control_channel.h"
#include "link/endpoints.h"

namespace weft::link {

using LaneMask = std::bitset<kMaxLanes>;

class OutLanes;

class OutLane final : private EndpointUser, public base::Link<AwaitsRoom> {
 public:
  OutLane(OutLanes& lanes, size_t index, size_t rail);

  [[nodiscard]] const LaneId& id() const { return id_; }
  [[nodiscard]] bool isOpen() const { return state_ == State::Open; }
  [[nodiscard]] bool isClosed() const { return state_ == State::Closed; }
  // Has the lane opened as soon as its rail is in use. One that was dropped must be wanted again.
  void want();

  [[nodiscard]] bool sharesANicWith(const OutLane& other) const;

  [[nodiscard]] bool canPost(Time now) const { return isOpen() && postBackoff_.due(now); }
  // While it is open: the domain whose regions its posts need.
  [[nodiscard]] size_t domain() const { return endpoint_->domain(); }
  // These return true if the post is pending. Otherwise the lane is busy, or has been dropped.
  bool write(const fabric::Buffer& source, const fabric::WriteTarget& target, LanePost& post) {
    post.source = {source.data, source.bytes};
    return notePost(endpoint_->get().write(*peerAddr_, source, target, post));
  }
  bool writeStaged(const fabric::Buffer& source, const fabric::WriteTarget& target, LanePost& post) {
    post.source = {source.data, source.bytes};
    return notePost(endpoint_->get().writeStaged(*peerAddr_, source, target, post));
  }
  bool sendTagged(const fabric::Buffer& source, uint64_t tag, LanePost& post) {
    post.source = {source.data, source.bytes};
    return notePost(endpoint_->get().sendTagged(*peerAddr_, source, tag, post));
  }
  // Takes the completion of a pending post. True if it was delivered; otherwise the lane is dropped.
  bool noteCompletion(const fabric::Completion& completion, size_t bytes);
  // Something that was sent on it has arrived with a wrong checksum.
  void noteDamage();
  // Drops it, if the receiver should long have confirmed the posts that were complete at `since`.
  void checkArrival(Time since);

  // Its rail. The first lane of each rail has that rail's index.
  [[nodiscard]] size_t rail() const { return rail_; }
  [[nodiscard]] size_t remoteNic() const { return remoteNic_; }  // while it is open
  [[nodiscard]] uint32_t railSpeedMbps() const;
  void noteRate(double bytesPerSecond);
  void countRetransmission();

 private:
  friend class OutLanes;

  enum class State : uint8_t { Closed, Opening, Open };
  // What becomes of the pending posts of a lane that is dropped.
  enum class PendingPosts : uint8_t {
    Orphan,  // their source stays valid for now, so a shared endpoint need not close
    Cancel,  // their source must not be read again
  };
  static constexpr base::Backoff kReopenBackoff{2ms, 1024ms};
  static constexpr Time kFirstGap = 130ms;  // the first post also waits for its connection

  void open();
  void onReady(const fabric::Address& receiver);
  bool notePost(fabric::PostResult result);
  void onPostNotTaken(fabric::PostResult result);
  [[gnu::noinline]] void onRoom();
  void onError(int error);
  void checkProgress();
  [[nodiscard]] Time timeout() const;
  void onTimeout(std::string cause);
  void onFault(std::string cause, PendingPosts pending);
  void drop(PendingPosts pending);
  void onEndpointClosed(const fabric::Address& address) override;

  OutLanes& lanes_;
  LaneId id_;
  size_t rail_;
  size_t worker_ = 0;
  uint8_t remoteNic_ = 0;
  State state_ = State::Closed;
  bool wanted_ = false;
  std::shared_ptr<LaneEndpoint> endpoint_;
  std::optional<fabric::PeerAddr> peerAddr_;
  size_t pendingPosts_ = 0;
  Time progressAt_{};
  Time usualGap_ = kFirstGap;  // the longest recent wait for a delivery
  base::Backoff postBackoff_ = kPostBackoff;
  base::Backoff reopenBackoff_ = kReopenBackoff;  // counts the faults since the last delivery
  unsigned timeouts_ = 0;                         // among those faults
  unsigned refusals_ = 0;                         // to open it, since it was last open
  Time declinedUntil_{};                          // either side is short of endpoints
};

class OutLanes {
 public:
  OutLanes(DeviceState& device, PeerBase& peer, Rails& rails, ControlChannel& channel, size_t firstWorker)
      : device_(device), peer_(peer), rails_(rails), channel_(channel), firstWorker_(firstWorker) {}

  [[nodiscard]] size_t count() const { return lanes_.size(); }
  [[nodiscard]] size_t countInUse() const;  // on the rails that are
  [[nodiscard]] size_t countRailsInUse() const;
  [[nodiscard]] size_t railCount() const { return rails_.table().count(); }
  [[nodiscard]] OutLane& operator[](size_t lane) const { return *lanes_[lane]; }
  // The lane that is likeliest to work.
  [[nodiscard]] OutLane& likeliest() const { return *lanes_[rails_.table().likeliest()]; }
  // Gives a rail that has only one lane another, at the end of the list, if lanes have connections of their own.
  bool addSecond(size_t rail);
  void wantAll() {
    if (!allWanted_) wantEach();
  }
  [[nodiscard]] bool anyOpen() const;
  [[nodiscard]] bool anyOpening() const;
  // Whether a lane has just refused a post, and is worth trying again at the next poll.
  [[nodiscard]] bool anyRetrying() const;
  // For a protocol that needs exactly one lane, and has none open: wants the likeliest and no other.
  OutLane& wantOne();
  // Whether the protocol has data to deliver, and that some has arrived. If none does for too long, the peer fails.
  void setBusy(bool busy);
  void noteProgress() {
    if (busySince_) busySince_ = device_.now();
  }

 private:
  friend class OutLane;
  friend class Peer;

  // Lays the lanes out over the rails, enough for the side with more workers. None is opened yet.
  void plan(size_t remoteWorkers);
  [[nodiscard]] bool busy() const { return busySince_.has_value(); }
  [[nodiscard]] Time stalledFor() const { return busySince_ ? device_.now() - *busySince_ : Time{}; }
  bool onReady(const LaneReady& message);
  bool onLost(const LaneLost& message);
  void onRailsLost(RailMask rails);
  void tick();
  void openWanted();
  void cancelPosts(LaneMask lanes);

  [[nodiscard]] OutLane* find(const LaneId& id) const;
  template <class Predicate>
  [[nodiscard]] bool any(Predicate holds) const;
  void wantEach();
  void onCannotOpen(OutLane& lane, const Error& error);
  void dropExtraLanes();
  [[nodiscard]] bool wouldBeExtra(const OutLane& lane) const;

  DeviceState& device_;
  PeerBase& peer_;
  Rails& rails_;
  ControlChannel& channel_;
  size_t firstWorker_;
  std::vector<std::unique_ptr<OutLane>> lanes_;
  std::optional<Time> busySince_;     // or since the last progress
  std::optional<Time> refusedSince_;  // no lane has opened since one could not
  std::string lastFault_;
  bool allWanted_ = false;
  bool shortageReported_ = false;
};

inline bool OutLane::notePost(fabric::PostResult result) {
  if (result != fabric::PostResult::Pending) {
    onPostNotTaken(result);
    return false;
  }
  if (pendingPosts_++ == 0) progressAt_ = lanes_.device_.now();
  postBackoff_.reset();
  return true;
}

inline bool OutLane::noteCompletion(const fabric::Completion& completion, size_t bytes) {
  WEFT_ASSERT(isOpen() && pendingPosts_ > 0, "the completions of a dropped lane are ignored");
  if (completion.error != 0) {
    onError(completion.error);
    return false;
  }
  --pendingPosts_;
  if (!endpoint_->awaitingRoom().empty()) [[unlikely]]
    endpoint_->awaitingRoom().popFront()->onRoom();
  timeouts_ = 0;
  reopenBackoff_.reset();
  postBackoff_.reset();
  const Time now = lanes_.device_.now();
  const Time gap = now - std::exchange(progressAt_, now);
  usualGap_ = std::max(gap, usualGap_ - usualGap_ / 8);
  lanes_.rails_.tester().noteLaneWait(gap, bytes);
  lanes_.rails_.noteDelivery(rail_, bytes);
  return true;
}

}  // namespace weft::link
