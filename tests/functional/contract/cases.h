// The calling contract. In each case every rank runs the same code, in a ring of any size.
#pragma once

#include <cstdint>
#include <vector>

#include "functional/harness/rank.h"

namespace weft::functional {

enum class Abis : uint8_t {
  Each,  // where the tables differ
  One,   // long cases; they take turns
};

struct Case {
  const char* name;
  Abis abis;
  void (*run)(Rank& self);
};
using Cases = std::vector<Case>;

Cases connectionCases();
Cases messageCases();
Cases memoryCases();

}  // namespace weft::functional
