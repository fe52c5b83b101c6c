#include "tests/cpp/worker_probes.hpp"

#include "simtbx/device/memory.hpp"
#include "simtbx/device/runtime.hpp"
#include "simtbx/device/worker.hpp"

namespace exabragg::test {
namespace {

using namespace device;

struct Probe {
  std::int64_t* taken;
  Findings* findings;

  EXABRAGG_INLINE void operator()(Worker& worker) const {
    if (worker.take(taken) != 0) {
      return;
    }
    const auto value = [&](int l) { return (37 * worker.lane(l) + 11) % 101; };
    std::array<PerLane<float>, 4> rows;
    for (int row = 0; row < 4; ++row) {
      each_lane([&](int l) { rows[row][l] = static_cast<float>((row + 1) * value(l)); });
    }
    // The last thread reports, since it is the one that must get its results from others.
    const auto report = [&](auto& place, auto found) {
      if (worker.thread() == worker_threads - 1) {
        place = found;
      }
    };
    report(findings->lanes, lanes);
    report(findings->least, worker.least(value));
    report(findings->greatest, worker.greatest(value));
    report(findings->sum, worker.sum_over_lanes(rows[0]));
    worker.sum_each_over_lanes(rows, [&](int row, float sum) { findings->row_sums[row] = sum; });

    int count = 0;
    worker.search(
        300, [](int i) { return i % 7 == 0; },
        [&](int i) { report(findings->searched[count++], i); });
    count = 0;
    worker.search_rows(
        30, 290, [](int first, int lane) { return (first + lane) % 7 == 0; },
        [&](int i) { report(findings->searched_in_rows[count++], i); });

    const Uniform<int> first(worker, 1);
    {
      const Uniform<int> second(worker, 2);
      report(findings->uniforms[1], *second);
    }
    const Uniform<int> third(worker, 3);
    report(findings->uniforms[0], *first);
    report(findings->uniforms[2], *third);
  }
};

std::vector<std::string> labels;

void note_kernel(const char* label, std::uint32_t /*device*/, std::uint64_t* /*kernel*/) {
  labels.emplace_back(label);
}

} // namespace

Findings probe_worker() {
  return compute([] {
    const Memory taken("counter", sizeof(std::int64_t));
    const Memory findings("findings", sizeof(Findings));
    const Memory copy("findings", sizeof(Findings), Memory::Place::staging);
    taken.clear();
    findings.clear();
    launch_workers<64>("exabragg::probe",
                       Probe{taken.as<std::int64_t>().data(), findings.as<Findings>().data()});
    findings.copy_to(copy);
    return copy.as<Findings>()[0];
  });
}

std::vector<std::string> kernels_of(const std::function<void()>& work) {
  labels.clear();
  run([] { Kokkos::Tools::Experimental::set_begin_parallel_for_callback(note_kernel); });
  work();
  run([] { Kokkos::Tools::Experimental::set_begin_parallel_for_callback(nullptr); });
  return labels;
}

} // namespace exabragg::test
