#include "functional/collnet/group.h"

#include <algorithm>

#include "functional/harness/buffer.h"
#include "nccl/collnet.h"

namespace weft::functional {

Participants inOrder(int count, int firstProcess) {
  Participants participants(static_cast<size_t>(count));
  for (int rank = 0; rank < count; ++rank) participants[static_cast<size_t>(rank)] = {firstProcess + rank, rank};
  return participants;
}

Participants interleaved(int count) {
  Participants participants = inOrder(count);
  for (Participant& participant : participants)
    participant.rank = participant.process % 2 == 1 ? participant.process / 2 : count - 1 - participant.process / 2;
  return participants;
}

Group::Group(Rank& self, CollNet& plugin, const Participants& participants) : plugin_(plugin) {
  Handle own{};
  CHECK_OK(plugin.listen(own, listener_));
  for (const Participant& participant : participants) {
    if (participant.process != self.index()) self.tell(participant.process, own);
  }
  for (const Participant& participant : participants) {
    if (participant.process == self.index()) rank_ = participant.rank;
    handles_.push_back(participant.process == self.index() ? own : self.hear<Handle>(participant.process));
    seed_ = 31 * seed_ + 100 * static_cast<size_t>(participant.process) + 1;
  }
}

Group::Group(Job& job, const Participants& participants) : Group(job.self(), job.plugin(), participants) {
  CHECK_OK(connect());
}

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
