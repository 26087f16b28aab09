// A process's groups for one-sided operations, with the calls that NCCL expects to block.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>

#include "base/fair_lock.h"
#include "gpu/driver.h"
#include "host/system.h"
#include "rma/group.h"

namespace weft::plugin {

// Why Weft does not offer one-sided operations, and what to change; nothing if it does. `ncclRelease` is as in 22809.
std::optional<std::string> whyNoOneSided(std::optional<bool> setting, std::optional<int> ncclRelease,
                                         gpu::Driver* driver);

// Thread-safe. A call that fails has logged why.
class OneSided final : public Progressable {
 public:
  // What listen gives out.
  struct GroupListener final : Interface {
    Owner owner = nullptr;
    rma::Setup setup;  // without the ranks
    Listener* listener = nullptr;
  };

  // `driver` is null in a process without a GPU.
  explicit OneSided(gpu::Driver* driver) : driver_(driver), stagings_(driver) {}
  ~OneSided() override;

  Status listen(Owner owner, rma::Setup setup, Handle& handle, GroupListener*& listener);
  void close(GroupListener& listener);
  // Closes the listeners that `owner` left behind.
  void release(Owner owner);

  Status connect(GroupListener& listener, std::vector<Handle> handles, uint32_t rank, rma::Group*& group);
  // `holdsSignals` says that NCCL may still be zeroing the memory.
  Status registerWindow(rma::Group& group, const Memory& memory, bool holdsSignals, bool signalsAreNeverReset,
                        rma::Window*& window);
  static void deregister(rma::Group& group, rma::Window& window);
  static void close(rma::Context& context);
  void close(rma::Group& group);

  Activity progressInBackground() override;
  void measure(stats::OneSided& into);

 private:
  template <class Predicate>
  void closeListenersIf(Predicate matches);

  gpu::Driver* driver_;
  host::SystemClock clock_;
  rma::Stagings stagings_;

  base::FairLock mutex_;
  std::list<GroupListener> listeners_;
  std::list<std::unique_ptr<rma::Group>> groups_;
  stats::OneSided former_;  // the counts of the groups that are gone
};

}  // namespace weft::plugin
