#include "tests/cpp/allocation_log.hpp"

#include "simtbx/device/kokkos.hpp"
#include "simtbx/device/runtime.hpp"

namespace {

AllocationLog* current = nullptr;

void note_view(Kokkos_Profiling_SpaceHandle /*space*/, const char* label, const void* /*address*/,
               std::uint64_t bytes) {
  current->views[label] += bytes;
}

void set_callback(Kokkos_Profiling_allocateDataFunction callback) {
  exabragg::device::run([&] { Kokkos::Tools::Experimental::set_allocate_data_callback(callback); });
}

} // namespace

AllocationLog::AllocationLog() {
  current = this;
  set_callback(note_view);
  heap_before_ = heap_bytes_so_far();
}

AllocationLog::~AllocationLog() {
  set_callback(nullptr);
  current = nullptr;
}

std::size_t AllocationLog::heap_bytes() const { return heap_bytes_so_far() - heap_before_; }
