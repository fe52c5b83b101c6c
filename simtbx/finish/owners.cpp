#include "simtbx/finish/owners.hpp"

#include "simtbx/device/kokkos.hpp"
#include "simtbx/response/shares.hpp"

#include <algorithm>
#include <numeric>

namespace exabragg::finish {
namespace {

using render::Shoebox;
using response::PanelPixels;

/// Each panel is cut into square bins. A bin lists, in rising order, the rows that may reach a
/// pixel or a pooled square whose corner lies in it.
struct Bins {
  int side;
  std::span<const int> first_of_panel;
  std::span<const int> starts; ///< Of each bin's rows, and then their end.
  std::span<const int> rows;

  [[nodiscard]] EXABRAGG_INLINE int count_over(int pixels) const {
    return (pixels + side - 1) / side;
  }
  [[nodiscard]] EXABRAGG_INLINE int number(int panel, int width, int row, int column) const {
    return first_of_panel[panel] + row * count_over(width) + column;
  }
};

/// A row reaches `radius` pixels beyond its box, and a square has `pooled` pixels a side.
Bins bins_of(std::span<const ReflectionRow> rows, const Detector& detector, int radius, int pooled,
             device::StagingBuffer& staging) {
  constexpr int least_side = 32;
  Bins bins{std::max({least_side, radius, pooled}), {}, {}, {}};
  std::vector<int> firsts{0};
  for (int number = 0; number < std::ssize(detector.panels()); ++number) {
    const PanelPixels panel = response::panel_pixels(detector, number);
    firsts.push_back(firsts.back() + bins.count_over(panel.width) * bins.count_over(panel.height));
  }
  bins.first_of_panel = firsts;
  const auto for_each_bin = [&](const PixelBox& own, const auto& use) {
    const PanelPixels panel = response::panel_pixels(detector, own.panel);
    const PixelBox box = panel.widened(own, radius);
    const auto first = [&](int begin) { return std::max(begin - pooled + 1, 0) / bins.side; };
    for (int row = first(box.slow_begin); row < bins.count_over(box.slow_end); ++row) {
      for (int column = first(box.fast_begin); column < bins.count_over(box.fast_end); ++column) {
        use(bins.number(own.panel, panel.width, row, column));
      }
    }
  };
  // The sums of the counts are the bins' ends, and filling them backwards leaves their starts.
  std::vector<int> starts(firsts.back() + 1);
  for (const ReflectionRow& row : rows) {
    for_each_bin(row.box, [&](int bin) { ++starts[bin]; });
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<int> members(starts.back());
  for (int row = static_cast<int>(rows.size()) - 1; row >= 0; --row) {
    for_each_bin(rows[row].box, [&](int bin) { members[--starts[bin]] = row; });
  }
  return {bins.side, staging.upload(firsts), staging.upload(starts), staging.upload(members)};
}

/// The pixels of `box` that lie within `border` of `other`.
EXABRAGG_INLINE PixelBox part_near(const PixelBox& box, const PixelBox& other, int border) {
  const auto later = [](int a, int b) { return a > b ? a : b; };
  const auto sooner = [](int a, int b) { return a < b ? a : b; };
  return {box.panel, later(box.fast_begin, other.fast_begin - border),
          sooner(box.fast_end, other.fast_end + border),
          later(box.slow_begin, other.slow_begin - border),
          sooner(box.slow_end, other.slow_end + border)};
}

/// One thread takes each slot, or each square of a window.
struct Assign {
  std::span<const PanelPixels> panels;
  std::span<const std::int64_t> pixels;
  render::Shoeboxes shoeboxes;
  Bins bins;
  int radius;
  std::span<const float> shares; ///< As response::quadrant_of() gives them.
  bool is_pooled;
  Pooling window;
  const std::int32_t* mask;
  std::int32_t* owners;

  EXABRAGG_INLINE void operator()(std::int64_t i) const {
    std::int32_t owner = no_owner;
    if (is_pooled || mask[i] != 0) {
      const PixelBox region = is_pooled ? window.square(i) : pixel_of(i);
      const int bin = bins.number(region.panel, panels[region.panel].width,
                                  region.slow_begin / bins.side, region.fast_begin / bins.side);
      double most = 0;
      for (int member = bins.starts[bin]; member < bins.starts[bin + 1]; ++member) {
        const int row = bins.rows[member];
        if (const double photons = photons_in(region, shoeboxes.all[row]); photons > most) {
          most = photons;
          owner = row;
        }
      }
    }
    owners[i] = owner;
  }

  [[nodiscard]] EXABRAGG_INLINE PixelBox pixel_of(std::int64_t slot) const {
    const std::int64_t flat = pixels.empty() ? slot : pixels[slot];
    const int number = last_where(static_cast<int>(panels.size()),
                                  [&](int candidate) { return panels[candidate].first <= flat; });
    const PanelPixels panel = panels[number];
    const auto fast = static_cast<int>((flat - panel.first) % panel.width);
    const auto slow = static_cast<int>((flat - panel.first) / panel.width);
    return {number, fast, fast + 1, slow, slow + 1};
  }

  [[nodiscard]] EXABRAGG_INLINE double photons_in(const PixelBox& region,
                                                  const Shoebox& shoebox) const {
    const PixelBox reached = part_near(region, shoebox.box, radius);
    double sum = 0;
    for (int slow = reached.slow_begin; slow < reached.slow_end; ++slow) {
      for (int fast = reached.fast_begin; fast < reached.fast_end; ++fast) {
        if (!is_pooled || mask[panels[region.panel].flat(slow, fast)] != 0) {
          sum += spread_to(fast, slow, shoebox);
        }
      }
    }
    return sum;
  }

  [[nodiscard]] EXABRAGG_INLINE float spread_to(int fast, int slow, const Shoebox& shoebox) const {
    const PixelBox sources = part_near(shoebox.box, {0, fast, fast + 1, slow, slow + 1}, radius);
    float sum = 0;
    for (int y = sources.slow_begin; y < sources.slow_end; ++y) {
      const int first_share = (y < slow ? slow - y : y - slow) * (radius + 1);
      for (int x = sources.fast_begin; x < sources.fast_end; ++x) {
        sum = std::fma(shares[first_share + (x < fast ? fast - x : x - fast)],
                       shoeboxes.photons[shoebox.place(x, y)], sum);
      }
    }
    return sum;
  }
};

} // namespace

void Owners::assign(const render::Table& table, const render::Shoeboxes& shoeboxes,
                    const Images& images, device::StagingBuffer& staging) const {
  const std::optional<PointSpread> spread = table.shot.noise.value_or(Noise{}).point_spread;
  const int radius = spread ? spread->radius() : 0;
  const std::vector<float> shares = spread ? response::quadrant_of(*spread) : std::vector{1.0F};
  const int side = images.window ? images.window->side : 1;
  device::launch_range("exabragg::assign owners", std::ssize(images.owners),
                       Assign{panels_.as<const PanelPixels>(), pixels_.as<const std::int64_t>(),
                              shoeboxes, bins_of(table.rows, *detector_, radius, side, staging),
                              radius, staging.upload(shares), images.window.has_value(),
                              images.window.value_or(Pooling{}), images.mask.data(),
                              images.owners.data()});
}

} // namespace exabragg::finish
