#pragma once

#include <unordered_map>

namespace weft::p2p {

// A comm's state for each tag, whose messages form one ordered stream. NCCL uses one tag, or a few, so the last one is
// remembered.
template <class Stream>
class Streams {
 public:
  Stream& operator[](int tag) {
    if (last_ == nullptr || tag != lastTag_) select(tag);
    return *last_;
  }

  auto begin() { return streams_.begin(); }
  auto end() { return streams_.end(); }

 private:
  [[gnu::noinline]] void select(int tag) {
    last_ = &streams_[tag];
    lastTag_ = tag;
  }

  std::unordered_map<int, Stream> streams_;
  Stream* last_ = nullptr;
  int lastTag_ = 0;
};

}  // namespace weft::p2p
