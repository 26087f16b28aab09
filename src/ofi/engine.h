// One libfabric domain with its completion queue, and the contexts of everything posted there.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>

#include <array>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/list.h"
#include "fabric/fabric.h"
#include "fabric/pending_completions.h"
#include "ofi/notice_receives.h"
#include "ofi/offer.h"

namespace weft::ofi {

// What posts are made on, and end with.
struct Poster {
  bool sawError = false;
};

// Whether a poll hands a post's completion to its caller, or the engine completes the operation at once.
enum class Outcome : uint8_t { HandedUp, KeptHere };

// A port that has work of its own at each poll.
class Attendant : public Interface, public base::Link<> {
 public:
  virtual void attend() = 0;
};

// What libfabric knows a pending post by. Callers' operations cannot serve: they may stand for several posts, and
// a closed endpoint completes some of its posts and forgets others.
struct Context {
  fi_context2 providerScratch;  // must come first
  fabric::Operation* operation = nullptr;
  Poster* poster = nullptr;  // null while the context is free
  Outcome outcome = Outcome::HandedUp;
  Context* nextFree = nullptr;
};

class Engine {
 public:
  static Result<std::unique_ptr<Engine>> open(const Offer& offer, const OfferedNic& nic, Waiting waiting);

  [[nodiscard]] fid_fabric* fabricHandle() const { return fabric_.get(); }
  [[nodiscard]] fid_domain* domain() const { return domain_.get(); }
  [[nodiscard]] fid_cq* queue() const { return queue_.get(); }
  [[nodiscard]] int wakeDescriptor() const { return wakeDescriptor_; }

  // Calls `submit` with a context, which it passes to libfabric, and keeps that context if libfabric took the post.
  template <class Submit>
  fabric::PostResult post(Poster& poster, fabric::Operation& operation, Submit submit,
                          Outcome outcome = Outcome::HandedUp) {
    if (firstFree_ == nullptr) addContext();
    Context& context = *firstFree_;
    errno = 0;
    if (const ssize_t code = submit(&context); code != 0) return refusal(code);
    firstFree_ = context.nextFree;
    context.operation = &operation;
    context.poster = &poster;
    context.outcome = outcome;
    ++pending_;
    return fabric::PostResult::Pending;
  }
  // What an error code from a post means to the caller.
  [[gnu::noinline]] fabric::PostResult refusal(ssize_t code);
  // For connections, which would together take more posts than the completion queue holds. Receives need not ask.
  [[nodiscard]] bool hasRoom() const { return pending_ < kMostPendingOnConnections; }
  // See fabric::Domain.
  [[nodiscard]] const std::string& shortage() const { return shortage_; }

  [[gnu::flatten]] size_t poll(std::span<fabric::Completion> completions);
  // Drives the network, and keeps what it reports for later polls.
  void drain();
  // Also drains what a NIC has completed and its provider has not looked at yet.
  void catchUp();
  // They are posted again as notices use them up. Null when their port is closed.
  void keepPosted(NoticeReceives* receives) { noticeReceives_ = receives; }
  // For as long as it lives.
  void attendTo(Attendant& attendant) { attendants_.pushBack(attendant); }
  // Has a later poll hand this over.
  void report(const fabric::Completion& completion) { backlog_.add({&completion, 1}); }
  // Once its endpoint is closed: gives each of its posts that libfabric did not complete an error.
  void settle(const Poster& poster);
  bool prepareToSleep();

 private:
  static constexpr size_t kBatch = 64;
  static constexpr size_t kMostPendingOnConnections = 24576;

  [[gnu::cold, gnu::noinline]] void addContext() { firstFree_ = &contexts_.emplace_back(); }
  Result<void> openQueue(const Offer& offer, Waiting waiting);
  [[gnu::noinline]] size_t takeBacklog(std::span<fabric::Completion> completions);
  size_t readQueue(std::span<fabric::Completion> completions);
  [[gnu::noinline]] bool readErrors(std::span<fabric::Completion> completions, size_t& filled);
  bool translate(const fi_cq_data_entry& entry, int error, fabric::Completion& completion);
  fabric::Operation* release(Context& context);
  bool isNew(int error);
  // These two are called with completions in hand, which an exception would lose.
  [[gnu::cold, gnu::noinline]] void warnOnce(std::string_view activity, int error) noexcept;
  void explain(const fi_cq_err_entry& failed) noexcept;

  std::string provider_;  // libfabric's name for the whole stack
  std::string nicName_;
  bool onSockets_ = false;
  bool onConnections_ = false;
  base::List<Attendant> attendants_;
  NoticeReceives* noticeReceives_ = nullptr;
  std::deque<Context> contexts_;
  Context* firstFree_ = nullptr;
  size_t pending_ = 0;
  fabric::PendingCompletions backlog_;
  std::array<fi_cq_data_entry, kBatch> entries_{};
  size_t entriesPerRead_ = kBatch;
  std::vector<int> reportedErrors_;
  std::string shortage_;

  Fid<fid_fabric> fabric_;
  Fid<fid_domain> domain_;
  Fid<fid_wait> waitSet_;  // only for the quirk brokenTryWait
  Fid<fid_cq> queue_;
  int wakeDescriptor_ = -1;
};

}  // namespace weft::ofi
