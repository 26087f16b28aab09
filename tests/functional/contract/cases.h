// The calling contract. In each case every rank runs the same code, in a ring of any size.
#pragma once

#include <cstdint>
#include <vector>

#include "functional/harness/rank.h"

namespace weft::functional {

enum class Abis : uint8_t {
  Each,  // runs on every ABI version, since the tables differ in what it tests
  One,   // a long case; each runs on another version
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
