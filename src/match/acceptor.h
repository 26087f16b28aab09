#pragma once

#include <cstdint>

#include "match/context.h"
#include "match/receiver.h"

namespace weft::match {

// A listener. It has no deadline of its own: until a peer makes contact there is nobody to blame, and NCCL may poll
// it for as long as the other rank is held up elsewhere.
class Acceptor final : public Listener {
 public:
  // It lives until it is closed.
  static Acceptor& open(Context& context, Owner owner);

  [[nodiscard]] uint64_t nonce() const { return nonce_; }
  [[nodiscard]] Owner owner() const { return owner_; }

  Status accept(RecvComm*& comm) override;
  void close() override;
  // The caller holds the lock.
  void dispose();

  void onConnecting(Receiver& receiver) { connecting_.pushBack(receiver); }
  void onCommitted(Receiver& receiver) { committed_.pushBack(receiver); }
  // A peer that was on its way here has failed.
  void onSuitorFailed(const SharedFault& fault);

 private:
  Acceptor(Context& context, Owner owner, uint64_t nonce) : context_(context), owner_(owner), nonce_(nonce) {}
  ~Acceptor() override = default;

  void warnOfLongWait();

  Context& context_;
  Owner owner_;
  uint64_t nonce_;
  base::List<Receiver, OfListener> connecting_;
  base::List<Receiver, OfListener> committed_;
  SharedFault fault_;
  link::Time waitingSince_{};
  link::Time lastPolledAt_{};
  bool waitReported_ = false;
};

// Null if it has been closed, or never was.
Acceptor* findListener(const Context& context, uint64_t nonce);

}  // namespace weft::match
