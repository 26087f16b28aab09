#pragma once

#include <optional>
#include <span>
#include <vector>

#include "sim/error_check.h"

namespace weft::sim {

// One end of a flow. It uses the transport as NCCL does, in any order that the interface allows, and checks the
// answers.
class Caller : public Interface {
 public:
  Caller(Cluster& cluster, FaultInjector& faultInjector, Flow& flow, const CallerPlan& plan, Time healsAt);

  // Deregisters, frees and closes, whatever is in flight.
  void quit();

  [[nodiscard]] bool over() const { return left_ || !host_.alive(); }
  [[nodiscard]] size_t host() const { return plan_.host; }
  [[nodiscard]] size_t steps() const { return steps_; }
  [[nodiscard]] Time lastFinish() const { return lastFinish_; }
  [[nodiscard]] Time lastStep() const { return lastStep_; }
  [[nodiscard]] Time lastProgress() const { return lastProgress_; }
  [[nodiscard]] Time longestStall() const { return longestStall_; }
  [[nodiscard]] Status error() const { return error_; }
  [[nodiscard]] bool leakedRegistration() const { return leakedRegistration_; }
  [[nodiscard]] std::string describe() const;

 protected:
  using Call = ErrorCheck::Call;

  // Each returns whether anything changed.
  virtual bool establish() = 0;
  virtual bool postNext() = 0;
  [[nodiscard]] virtual bool postedAll() const = 0;
  virtual void verify(std::span<Message> messages) = 0;
  virtual Status flush(std::span<Message> /*messages*/, Request*& /*request*/) { return Status::Ok; }
  virtual void leave() = 0;
  [[nodiscard]] virtual Block& blockOf(const Message& message) const = 0;

  // Empty if the host refused; null for a buffer that needs none.
  std::optional<Registration*> prepare(const Message& message);
  Registration*& registrationOf(const Message& message);
  [[nodiscard]] std::byte* addressOf(const Message& message) const;
  // Takes the outcome of a send or receive call, and returns whether it started a request.
  bool track(Status status, Request* request, std::span<Message> messages);
  // Must directly follow the call that failed.
  void noteError(Call call, Status status, std::span<const Message> messages = {});
  [[nodiscard]] size_t openRequests() const { return open_.size(); }

  World& world_;
  FaultInjector& faultInjector_;
  Flow& flow_;
  const CallerPlan& plan_;
  Host& host_;
  ErrorCheck errorCheck_;
  Comm* comm_ = nullptr;

 private:
  struct Open {
    Request* request = nullptr;
    std::span<Message> messages;
    bool flushes = false;
  };

  void tick();
  bool step();
  Time nextWait(bool moved);
  bool testOne();
  void finish(const Open& open, std::span<const int> sizes);
  // The messages are done and flushed.
  void conclude(std::span<Message> messages);
  void fail(const Open& open, Status status);
  void noteFailedRequest(Status status, std::span<Message> messages, bool flushes);
  void retire(std::span<Message> messages, Block::State state);
  Memory memoryFor(const Message& message);
  void deregister(Registration*& registration);
  void end(bool deregisters);
  void checkDeregistrationEnded(const Open& open);

  Wire& wire_;
  Time healsAt_;
  std::vector<Open> open_;
  std::vector<Registration*> registrations_;  // for the host and each GPU, or for each message
  bool left_ = false;
  bool leakedRegistration_ = false;
  Status error_ = Status::Ok;
  size_t finished_ = 0;
  size_t steps_ = 0;
  Time wait_ = 1us;
  Time nextPost_{};
  Time lastStep_ = plan_.start;
  Time lastProgress_{};
  Time lastFinish_{};
  Time longestStall_{};
};

}  // namespace weft::sim
