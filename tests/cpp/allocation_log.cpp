#include "tests/cpp/allocation_log.hpp"

#include "simtbx/device/kokkos.hpp"
#include "simtbx/device/runtime.hpp"

#include <atomic>
#include <cstdlib>

namespace {

std::atomic<std::size_t> heap_total{0};
AllocationLog* current = nullptr;

void note_view(Kokkos_Profiling_SpaceHandle /*space*/, const char* label, const void* /*address*/,
               std::uint64_t bytes) {
  current->views[label] += bytes;
}

void set_callback(Kokkos_Profiling_allocateDataFunction callback) {
  exabragg::device::run([&] { Kokkos::Tools::Experimental::set_allocate_data_callback(callback); });
}

} // namespace

#ifndef __CUDA_ARCH__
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
#endif

AllocationLog::AllocationLog() {
  current = this;
  set_callback(note_view);
  heap_before_ = heap_total;
}

AllocationLog::~AllocationLog() {
  set_callback(nullptr);
  current = nullptr;
}

std::size_t AllocationLog::heap_bytes() const { return heap_total - heap_before_; }
