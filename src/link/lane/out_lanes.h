// The lanes on which this device sends bulk data to one peer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "link/control/control_channel.h"
#include "link/device.h"
#include "link/endpoints.h"
#include "link/rail/rails.h"

namespace weft::link {

class OutLaneObserver : public Interface {
 public:
  // The lane's unconfirmed posts may or may not land, until the peer reads the fence that has just been queued on the
  // channel. Their completions will still come, and mean nothing.
  virtual void onLaneDropped(size_t lane) = 0;
};

// What becomes of the pending posts of a lane that is dropped.
enum class Pending : uint8_t {
  Leave,   // their source stays valid for now, so a shared endpoint need not close
  Recall,  // their source must not be read again
};

class OutLanes;

class OutLane final : private EndpointUser {
 public:
  OutLane(OutLanes& lanes, size_t index, size_t rail);

  [[nodiscard]] const LaneName& name() const { return name_; }
  [[nodiscard]] size_t rail() const { return rail_; }
  [[nodiscard]] bool isOpen() const { return state_ == State::Open; }
  [[nodiscard]] bool canPost(Time now) const { return isOpen() && backoff_.due(now); }

  // While it is open.
  [[nodiscard]] fabric::Endpoint& endpoint() const { return endpoint_->endpoint(); }
  [[nodiscard]] size_t domain() const { return endpoint_->domain(); }
  [[nodiscard]] fabric::PeerAddr peerAddr() const { return *peerAddr_; }

  // Has the lane opened as soon as its rail is up. With failover, one that was dropped must be wanted again.
  void want();
  // Takes the outcome of a post. True if it is pending; if it failed, the lane is dropped.
  bool notePost(fabric::PostResult result);
  // Takes the completion of a pending post. True if it was delivered; otherwise the lane is dropped.
  bool noteCompletion(const fabric::Completion& completion, size_t bytes);
  void drop(Pending pending);

 private:
  friend class OutLanes;
  enum class State : uint8_t { Closed, Opening, Open };

  void open();
  void onReady(const fabric::Address& receiver);
  void onRefused(fabric::PostResult result);
  void onFailed(int error);
  void onFault(std::string cause, Pending pending);
  void checkProgress();
  [[nodiscard]] Time patience() const;
  void losePatience(std::string cause);
  void onEndpointClosed(const fabric::Address& address) override;

  OutLanes& lanes_;
  LaneName name_;
  size_t rail_;
  State state_ = State::Closed;
  bool wanted_ = false;
  std::shared_ptr<LaneEndpoint> endpoint_;
  std::optional<fabric::PeerAddr> peerAddr_;
  size_t unconfirmed_ = 0;
  Time progressAt_{};
  Backoff backoff_;
  unsigned faults_ = 0;    // since the last delivery
  unsigned timeouts_ = 0;  // among those
  Time reopenAt_{};
};

class OutLanes {
 public:
  OutLanes(Device& device, PeerBase& peer, Rails& rails, ControlChannel& channel, size_t spread)
      : device_(device), peer_(peer), rails_(rails), channel_(channel), spread_(spread) {}

  // Lays the lanes out over the rails, enough for the side with more workers. None is opened yet.
  void plan(size_t remoteWorkers);
  void observe(OutLaneObserver& observer) { observer_ = &observer; }

  [[nodiscard]] size_t count() const { return lanes_.size(); }
  [[nodiscard]] OutLane& operator[](size_t lane) const { return *lanes_[lane]; }
  void wantAll() {
    if (!allWanted_) wantEach();
  }
  [[nodiscard]] bool anyOpen() const;
  [[nodiscard]] bool anyOpening() const;
  // Whether a lane has just refused a post, and is worth trying again at the next poll.
  [[nodiscard]] bool anyConnecting() const;

  // Whether the protocol has data to deliver. If none arrives for too long, the peer fails.
  void setBusy(bool busy);
  [[nodiscard]] bool busy() const { return busySince_.has_value(); }

  bool onReady(const LaneReady& message);
  bool onLost(const LaneLost& message);
  void onRailsLost(RailSet rails);
  void tick();
  void openWanted();
  void dropAll();

 private:
  friend class OutLane;

  [[nodiscard]] OutLane* find(const LaneName& name) const;
  template <class Predicate>
  [[nodiscard]] bool any(Predicate holds) const;
  void wantEach();
  void onCannotOpen(OutLane& lane, const Error& error);
  void checkDelivery();

  Device& device_;
  PeerBase& peer_;
  Rails& rails_;
  ControlChannel& channel_;
  size_t spread_;
  OutLaneObserver* observer_ = nullptr;
  std::vector<std::unique_ptr<OutLane>> lanes_;
  std::optional<Time> busySince_;  // or since the last delivery
  std::string lastFault_;
  bool allWanted_ = false;
  bool shortageReported_ = false;
};

inline bool OutLane::notePost(fabric::PostResult result) {
  if (result != fabric::PostResult::Pending) {
    onRefused(result);
    return false;
  }
  if (unconfirmed_++ == 0) progressAt_ = lanes_.device_.now();
  backoff_.reset();
  return true;
}

inline bool OutLane::noteCompletion(const fabric::Completion& completion, size_t bytes) {
  if (completion.error != 0) {
    onFailed(completion.error);
    return false;
  }
  --unconfirmed_;
  faults_ = timeouts_ = 0;
  backoff_.reset();
  progressAt_ = lanes_.device_.now();
  if (lanes_.busySince_) lanes_.busySince_ = progressAt_;
  lanes_.rails_.noteDelivery(rail_, bytes);
  return true;
}

}  // namespace weft::link
