// Counts what `new` allocates. A GPU's compiler must not see this, so it includes no Kokkos.
#include "tests/cpp/allocation_log.hpp"

#include <atomic>
#include <cstdlib>

namespace {
std::atomic<std::size_t> heap_total{0};
} // namespace

std::size_t heap_bytes_so_far() { return heap_total; }

void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  heap_total += bytes;
  return std::malloc(bytes == 0 ? 1 : bytes);
}
void* operator new(std::size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) {
    return memory;
  }
  throw std::bad_alloc();
}
// Out of line, or the compiler sees free() of what `new` gave, and warns.
__attribute__((noinline)) void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { operator delete(memory); }
