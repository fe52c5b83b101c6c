#include "simtbx/model/structure_factors.hpp"

#include "simtbx/model/digest.hpp"
#include "simtbx/model/error.hpp"
#include "simtbx/model/limits.hpp"

#include <algorithm>

namespace exabragg {

using namespace detail;

namespace {

// Its square, summed over a spectrum, stays far within single precision.
constexpr double largest_amplitude = 1e15;

/// Negative or NaN for a value that is no amplitude.
double magnitude(double amplitude) { return amplitude; }
double magnitude(std::complex<float> part) { return std::abs(part.real()) + std::abs(part.imag()); }

MillerBox bounding_box(std::span<const Miller> indices) {
  MillerBox box{indices.front(), indices.front()};
  for (const Miller& h : indices) {
    require_within("structure_factors: Miller index", h.as<double>(), -limits::miller_index,
                   limits::miller_index);
    box.low = {std::min(box.low.x, h.x), std::min(box.low.y, h.y), std::min(box.low.z, h.z)};
    box.high = {std::max(box.high.x, h.x), std::max(box.high.y, h.y), std::max(box.high.z, h.z)};
  }
  const auto side = (box.high - box.low + Miller{1, 1, 1}).as<std::int64_t>();
  const std::int64_t volume = side.x * side.y * side.z;
  if (volume > limits::miller_box) {
    refuse("structure_factors: the indices run from ", box.low, " to ", box.high,
           ", a box of over ", limits::miller_box, ": cut the list at a lower resolution");
  }
  limits::require_memory("structure_factors", 4.0 * static_cast<double>(volume),
                         limits::host_memory_bytes());
  return box;
}

} // namespace

bool Dispersion::covers(double energy_eV) const {
  // An energy at a table's end must survive the trip to a wavelength and back.
  return energy_eV >= energies_eV.front() * (1 - 1e-12) &&
         energy_eV <= energies_eV.back() * (1 + 1e-12);
}

std::complex<double> Dispersion::at(double energy_eV, std::size_t& interval) const {
  if (energy_eV < energies_eV[interval] || energy_eV >= energies_eV[interval + 1]) {
    const auto inner = energies_eV.begin() + 1;
    interval =
        static_cast<std::size_t>(std::upper_bound(inner, energies_eV.end() - 1, energy_eV) - inner);
  }
  const double share =
      (energy_eV - energies_eV[interval]) / (energies_eV[interval + 1] - energies_eV[interval]);
  return (1 - share) * values[interval] + share * values[interval + 1];
}

void validate(const Dispersion& dispersion) {
  const std::string key = "f' and f\" of " + dispersion.name;
  const std::vector<double>& energies = dispersion.energies_eV;
  if (energies.size() < 2 || dispersion.values.size() != energies.size()) {
    refuse(key, ": there are ", dispersion.values.size(), " values at ", energies.size(),
           " energies; give one at each of two or more");
  }
  for (std::size_t i = 0; i < energies.size(); ++i) {
    if (!std::isfinite(energies[i]) || (i > 0 && energies[i] <= energies[i - 1])) {
      refuse(key, ": energy ", energies[i], " eV is out of order; list them strictly rising");
    }
    if (const double size = std::abs(dispersion.values[i]); std::isnan(size) || size > 1e3) {
      refuse(key, " = ", dispersion.values[i], " at ", energies[i],
             " eV: give numbers within 1000 electrons");
    }
  }
}

template <class Value>
void StructureFactors::index(std::span<const Miller> indices, std::span<const Value> values,
                             std::size_t columns) {
  require_count("structure_factors", indices.size(), 1, limits::miller_box);
  if (values.size() != indices.size() * columns) {
    refuse("structure_factors: ", values.size(), " values for ", indices.size(),
           " reflections; give ", columns, " for each");
  }
  box_ = bounding_box(indices);
  rows_.assign(static_cast<std::size_t>(box_.position(box_.high)) + 1, -1);
  const auto row_of = [&](Miller h) -> auto& {
    return rows_[static_cast<std::size_t>(box_.position(h))];
  };
  const auto values_of = [&](std::size_t row) { return values.subspan(row * columns, columns); };
  for (std::size_t i = 0; i < indices.size(); ++i) {
    for (const Value& value : values_of(i)) {
      if (const double size = magnitude(value);
          std::isnan(size) || size < 0 || size > largest_amplitude) {
        refuse("structure_factors: F = ", value, " at ", indices[i],
               ": give an amplitude from 0 to ", largest_amplitude);
      }
      largest_ = std::max(largest_, magnitude(value));
    }
    std::int32_t& row = row_of(indices[i]);
    if (row >= 0 && !std::ranges::equal(values_of(i), values_of(static_cast<std::size_t>(row)))) {
      refuse("structure_factors: ", indices[i], " is listed with two values: keep one");
    }
    row = static_cast<std::int32_t>(i);
  }
  for (std::size_t i = 0; i < indices.size(); ++i) {
    if (std::ranges::all_of(values_of(i), [](const Value& value) { return value == Value{}; })) {
      row_of(indices[i]) = -1;
    }
  }
}

StructureFactors::StructureFactors(std::span<const Miller> indices,
                                   std::span<const double> amplitudes, std::size_t tables)
    : tables_(tables) {
  require_count("structure_factors.files", tables, 1, limits::sources);
  index(indices, amplitudes, tables);
  amplitudes_.assign(amplitudes.begin(), amplitudes.end());
  digest_ = Digest().add(indices, amplitudes_).value();
}

StructureFactors::StructureFactors(std::span<const Miller> indices,
                                   std::span<const std::complex<float>> parts,
                                   std::vector<Dispersion> groups)
    : groups_(std::move(groups)) {
  require_count("structure_factors: the list of site groups", groups_.size(), 0,
                limits::site_groups);
  for (const Dispersion& group : groups_) {
    validate(group);
  }
  index(indices, parts, 1 + groups_.size());
  parts_.reserve(2 * parts.size());
  for (const std::complex<float>& part : parts) {
    parts_.push_back(part.real());
    parts_.push_back(part.imag());
  }
  Digest digest = Digest().add(indices, parts_);
  for (const Dispersion& group : groups_) {
    for (const std::complex<double>& value : group.values) {
      digest.add(value.real(), value.imag());
    }
    digest.add(group.energies_eV);
  }
  digest_ = digest.value();
}

void StructureFactors::require_covers(const Beam& beam) const {
  const std::size_t sources = beam.wavelengths_A.size();
  for (const int table : beam.tables) {
    require_within("beam.tables", table, 0, std::max(static_cast<double>(tables_) - 1, 0.0));
  }
  if (beam.tables.empty() && tables_ > 1 && tables_ != sources) {
    refuse("structure_factors.files has ", tables_, " tables: give one, or one for each of the ",
           sources, " wavelengths_A");
  }
  const auto [shortest, longest] = std::ranges::minmax(beam.wavelengths_A);
  for (const Dispersion& group : groups_) {
    if (group.covers(eV_times_A / longest) && group.covers(eV_times_A / shortest)) {
      continue;
    }
    for (std::size_t source = 0; source < sources; ++source) {
      const double energy = eV_times_A / beam.wavelengths_A[source];
      if (beam.weight(source) > 0 && !group.covers(energy)) {
        refuse("beam.wavelengths_A = ", beam.wavelengths_A[source], " is ", energy,
               " eV, but f' and f\" of ", group.name, " are known from ", group.energies_eV.front(),
               " to ", group.energies_eV.back(), " eV: stay within them, or give a wider table");
      }
    }
  }
}

} // namespace exabragg
