// A completion queue of fixed size, and the contexts that the caller has lent until their entries are read.
#pragma once

#include <rdma/fi_eq.h>

#include <cstddef>
#include <deque>

namespace weft::standin {

struct Domain;

struct Entry {
  fi_cq_data_entry fields{};
  int error = 0;
  size_t* depth = nullptr;  // the endpoint's count of pending posts, which reading this entry lowers
};

struct Queue : fid_cq {
  Queue(Domain& owner, size_t entryCount);

  void add(const Entry& entry);

  Domain& domain;
  const size_t capacity;
  std::deque<Entry> entries;
  size_t endpoints = 0;
  bool isInClose = false;  // of one of those
};

// Under FI_CONTEXT2 the provider keeps its own state in a context, so the stand-in overwrites it.
void borrowContext(Domain& domain, void* context);
void returnContext(Domain& domain, const void* context);

int openQueue(fid_domain* owner, fi_cq_attr* attributes, fid_cq** made, void* context);

}  // namespace weft::standin
