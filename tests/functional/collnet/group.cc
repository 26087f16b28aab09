#include "functional/collnet/group.h"

#include <algorithm>

#include "functional/harness/buffer.h"
#include "nccl/collnet.h"

namespace weft::functional {

Seating inOrder(int count, int firstProcess) {
  Seating seating(static_cast<size_t>(count));
  for (int rank = 0; rank < count; ++rank) seating[static_cast<size_t>(rank)] = {firstProcess + rank, rank};
  return seating;
}

Seating interleaved(int count) {
  Seating seating = inOrder(count);
  for (Seat& seat : seating) seat.rank = seat.process % 2 == 1 ? seat.process / 2 : count - 1 - seat.process / 2;
  return seating;
}

Group::Group(Rank& self, CollNet& plugin, const Seating& seating) : plugin_(plugin) {
  Handle own{};
  CHECK_OK(plugin.listen(own, listener_));
  for (const Seat& seat : seating) {
    if (seat.process != self.index()) self.tell(seat.process, own);
  }
  for (const Seat& seat : seating) {
    if (seat.process == self.index()) rank_ = seat.rank;
    handles_.push_back(seat.process == self.index() ? own : self.hear<Handle>(seat.process));
    seed_ = 31 * seed_ + 100 * static_cast<size_t>(seat.process) + 1;
  }
}

Group::Group(Job& job, const Seating& seating) : Group(job.self(), job.plugin(), seating) { CHECK_OK(connect()); }

Result Group::connect() {
  // Each handle ends at an inaccessible page, after the bytes that older releases carry, and goes with the call.
  std::list<Buffer> pages;
  std::vector<void*> handles;
  for (const Handle& handle : handles_) {
    const Bytes carried = pages.emplace_back(64 * kKiB).bytes().last(nccl::kCollHandleBytes);
    std::copy_n(handle.begin(), carried.size(), carried.begin());
    handles.push_back(carried.data());
  }
  const Result result = plugin_.connect(handles, rank_, listener_, comm_);
  CHECK_EQ(comm_ != nullptr, result == Result::Success);
  // After a failure, NCCL drops the listener.
  if (result == Result::Success) CHECK_OK(plugin_.closeListen(listener_));
  return result;
}

void Group::close() {
  if (comm_ != nullptr) CHECK_OK(plugin_.closeColl(comm_));
  comm_ = nullptr;
}

void Group::closeOn(std::string_view reducers) {
  const Log log;
  close();
  const std::string counts = text("collnet: rank ", rank_, " of ", ranks(), " closed after ", finished_[0],
                                  " all-reduces, ", finished_[1], " all-gathers, ", finished_[2], " reduce-scatters");
  if (log.infos({counts, text("on ", reducers)}).empty()) fail(text("no line says '", counts, "' on ", reducers));
}

}  // namespace weft::functional
