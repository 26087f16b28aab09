#include "functional/one_sided/team.h"

#include <unistd.h>

#include <utility>

#include "functional/harness/calling.h"
#include "functional/harness/options.h"

namespace weft::functional {

OneSidedPlugin::OneSidedPlugin(const Rank& self) {
  if (variable("WEFT_ONE_SIDED") != "on") setVariable("WEFT_ONE_SIDED", "on");
  net = startNet(netAbiBeside(self.abi()));
  table = loadOneSided(self.abi());
  CHECK_OK(table->init(instance, pluginLogger()));
}

int netAbiBeside(int oneSidedAbi) { return oneSidedAbi == 11 ? 11 : 12; }

std::vector<Handle> gatherHandles(Rank& self, OneSidedTable& table, void* instance, void*& listener) {
  Handle own{};
  CHECK_OK(table.listen(instance, own, listener));
  for (int other = 0; other < self.count(); ++other) {
    if (other != self.index()) self.tell(other, own);
  }
  std::vector<Handle> handles(static_cast<size_t>(self.count()), own);
  for (int other = 0; other < self.count(); ++other) {
    if (other != self.index()) handles[static_cast<size_t>(other)] = self.hear<Handle>(other);
  }
  return handles;
}

Window::Window(Team& team, Site site, size_t bytes, uint64_t flags)
    : team_(team), gpu_(bytes > 0 ? site.gpu : nullptr) {
  if (bytes > 0) address_ = gpu_ != nullptr ? gpu_->allocate(bytes, 0, false) : host_.emplace(bytes).bytes().data();
  contents_ = {gpu_ != nullptr ? gpu_->view(address_) : address_, bytes};
  fill(contents_, flags != 0 ? std::byte{} : kPoison);
  WindowMemory memory{address_, bytes, site.gpu != nullptr ? nccl::kPtrCuda : nccl::kPtrHost, flags};
  if (gpu_ != nullptr && site.asDmaBuf) memory.dmaBuf = gpu_->exportDmaBuf(address_, &memory.dmaBufOffset);
  CHECK_OK(team.table().regMrSym(team.comm(), memory, handle_));
  CHECK(handle_ != nullptr);
  if (memory.dmaBuf >= 0) CHECK_EQ(close(memory.dmaBuf), 0);
}

uint64_t Window::word(size_t index) const {
  return __atomic_load_n(reinterpret_cast<uint64_t*>(contents_.data()) + index, __ATOMIC_ACQUIRE);
}

void Window::setWord(size_t index, uint64_t value) const {
  __atomic_store_n(reinterpret_cast<uint64_t*>(contents_.data()) + index, value, __ATOMIC_RELEASE);
}

bool Window::shows(size_t offset, size_t count, uint64_t seed) const {
  const bool isFlushed = gpu_ == nullptr || count == 0 || gpu_->isFlushed(address_ + offset, count);
  return isFlushed && holdsPattern(contents_.subspan(offset, count), seed);
}

void Window::free() {
  if (handle_ == nullptr) return;
  CHECK_OK(team_.table().deregMrSym(team_.comm(), std::exchange(handle_, nullptr)));
  if (host_) host_->revoke();
  if (gpu_ != nullptr) gpu_->free(address_);
}

Team::Team(Rank& self, OneSidedTable& table, void* instance, Site data, Site signals)
    : self_(self), table_(table), data_(data), signals_(signals) {
  void* listener = nullptr;
  std::vector<Handle> handles = gatherHandles(self, table, instance, listener);
  CHECK_OK(table.connect(handles, rank(), listener, comm_));
  CHECK_OK(table.closeListen(listener));
  CHECK_OK(table.createContext(comm_, kContexts, block_));
  arrivals_.emplace(*this, signals, 8 * handles.size(), nccl::kWindowIsStrictlyOrdered | nccl::kSignalsAreNeverReset);
}

// As in NCCL, a window outlives the contexts.
Team::~Team() {
  destroyContext();
  arrivals_.reset();
  CHECK_OK(table_.closeColl(comm_));
}

void Team::destroyContext() {
  if (block_ != nullptr) CHECK_OK(table_.destroyContext(std::exchange(block_, nullptr)));
  requests_.clear();
}

void Team::put(const Move& move) { CHECK_OK(table_.put(block_, move, requests_.emplace_back())); }

void Team::get(const Move& move) { CHECK_OK(table_.get(block_, move, requests_.emplace_back())); }

bool Team::poll() {
  CHECK_OK(table_.progress(block_));
  for (bool done = true; done && !requests_.empty();) {
    CHECK_OK(table_.test(comm_, requests_.front(), done));
    if (done) requests_.pop_front();
  }
  return requests_.empty();
}

void Team::finish(Place place) {
  for (Pacer pacer("one-sided operations to finish", place); !requests_.empty();) {
    const size_t before = requests_.size();
    poll();
    pacer.step(requests_.size() < before);
  }
}

// A strong signal vouches only for its own context.
void Team::synchronize(Place place) {
  for (int target = 0; target < ranks(); ++target) {
    for (int context = 0; context < kContexts; ++context) {
      put({.rank = target, .signal = arrivals_->increment(static_cast<size_t>(rank())), .context = context});
    }
  }
  finish(place);
  const uint64_t goal = ++synchronizations_ * kContexts;
  for (size_t sender = 0; std::cmp_less(sender, ranks()); ++sender) {
    await(
        "every rank's signals", [&] { return arrivals_->word(sender) >= goal; }, place);
    CHECK(arrivals_->word(sender) <= goal + kContexts);
  }
}

Result Team::wait(void* request, Place place) {
  Result result = Result::Success;
  bool done = false;
  waitFor(
      "a request to end", [&] { return (result = table_.test(comm_, request, done)) != Result::Success || done; },
      place);
  return result;
}

}  // namespace weft::functional
