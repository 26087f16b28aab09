#include "sim/allocations.h"

#include <cstdlib>
#include <new>

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  using weft::sim::Allocations;
  if (Allocations::inTransport) {
    const size_t number = Allocations::byTransport++;
    if (number >= Allocations::failFrom && number < Allocations::failUntil) return nullptr;
  }
  return std::malloc(bytes);
}

void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }
