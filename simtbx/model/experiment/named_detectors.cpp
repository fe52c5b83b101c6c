// docs/detectors.md gives the source of each dimension. Pairs are fast, then slow.
#include "simtbx/model/experiment/cell.hpp"
#include "simtbx/model/experiment/detector.hpp"
#include "simtbx/model/experiment/forms.hpp"

#include <cctype>
#include <set>
#include <variant>

namespace exabragg::experiment {

using namespace detail;

namespace {

using Pixels = std::array<int, 2>;

/// Hybrid pixel detectors that are built of the same module.
struct Family {
  Pixels module, gap;
  double pixel_size_mm, silicon_mm;
};

struct Hybrid {
  Family family;
  Pixels modules;
  int quadrant_offset = 0; ///< Each quadrant is shifted by so many pixels, to leave a central hole.
};

/// A square behind a phosphor, which is taken as a thin sensor.
struct Ccd {
  double width_mm;
  int unbinned_pixels;
};

struct Model {
  std::string_view name;
  std::variant<Hybrid, Ccd> build;

  [[nodiscard]] bool integrates() const {
    return std::holds_alternative<Ccd>(build) || name.starts_with("Jungfrau");
  }
};

constexpr Family pilatus{{487, 195}, {7, 17}, 0.172, 0.32};
constexpr Family eiger{{1030, 514}, {10, 37}, 0.075, 0.45};
constexpr Family eiger2{{1028, 512}, {12, 38}, 0.075, 0.45};
constexpr Family jungfrau{{1030, 514}, {8, 36}, 0.075, 0.32};
constexpr Family jungfrau_16m{jungfrau.module, {9, 36}, 0.075, 0.32};
constexpr int usual_binning = 2;
constexpr int most_binning = 10;

constexpr auto models = std::to_array<Model>({
    {"Pilatus 300K", Hybrid{pilatus, {1, 3}}},
    {"Pilatus 1M", Hybrid{pilatus, {2, 5}}},
    {"Pilatus 2M", Hybrid{pilatus, {3, 8}}},
    {"Pilatus 6M", Hybrid{pilatus, {5, 12}}},
    {"Eiger 1M", Hybrid{eiger, {1, 2}}},
    {"Eiger 4M", Hybrid{eiger, {2, 4}}},
    {"Eiger 9M", Hybrid{eiger, {3, 6}}},
    {"Eiger 16M", Hybrid{eiger, {4, 8}}},
    {"Eiger2 1M", Hybrid{eiger2, {1, 2}}},
    {"Eiger2 4M", Hybrid{eiger2, {2, 4}}},
    {"Eiger2 9M", Hybrid{eiger2, {3, 6}}},
    {"Eiger2 16M", Hybrid{eiger2, {4, 8}}},
    {"Jungfrau 500K", Hybrid{jungfrau, {1, 1}}},
    {"Jungfrau 1M", Hybrid{jungfrau, {1, 2}}},
    {"Jungfrau 4M", Hybrid{jungfrau, {2, 4}}},
    {"Jungfrau 9M", Hybrid{jungfrau, {3, 6}}},
    {"Jungfrau 16M", Hybrid{jungfrau_16m, {4, 8}, 68}},
    {"Rayonix MX225", Ccd{225, 6144}},
    {"Rayonix MX300", Ccd{300, 8192}},
    {"Rayonix MX325", Ccd{325, 8192}},
    {"Rayonix MX170-HS", Ccd{170, 3840}},
    {"Rayonix MX225-HS", Ccd{225, 5760}},
    {"Rayonix MX300-HS", Ccd{300, 7680}},
    {"Rayonix MX340-HS", Ccd{340, 7680}},
    {"Rayonix MX425-HS", Ccd{425, 9600}},
});

/// A detector before it is placed.
struct Face {
  Pair<std::int64_t> size;
  double pixel_size_mm;
  std::vector<PixelBox> gaps{};
  double silicon_mm = 0;
};

Face grid_of(const Hybrid& hybrid) {
  const auto& [module, gap, pixel_size_mm, silicon_mm] = hybrid.family;
  const Pixels pitch{module[0] + gap[0], module[1] + gap[1]};
  const Pixels size{pitch[0] * hybrid.modules[0] - gap[0], pitch[1] * hybrid.modules[1] - gap[1]};
  Face face{{size[0], size[1]}, pixel_size_mm, {}, silicon_mm};
  for (int end = pitch[0]; end < size[0]; end += pitch[0]) {
    face.gaps.push_back({0, end - gap[0], end, 0, size[1]});
  }
  for (int end = pitch[1]; end < size[1]; end += pitch[1]) {
    face.gaps.push_back({0, 0, size[0], end - gap[1], end});
  }
  return face;
}

/// By columns, from the left.
std::vector<PixelBox> modules_of(const Hybrid& hybrid) {
  const auto& [module, gap, pixel_size_mm, silicon_mm] = hybrid.family;
  std::vector<PixelBox> boxes;
  for (int column = 0; column < hybrid.modules[0]; ++column) {
    for (int row = 0; row < hybrid.modules[1]; ++row) {
      const int fast = column * (module[0] + gap[0]) +
                       (2 * row >= hybrid.modules[1] ? hybrid.quadrant_offset : 0);
      const int slow = row * (module[1] + gap[1]) +
                       (2 * column < hybrid.modules[0] ? hybrid.quadrant_offset : 0);
      boxes.push_back({0, fast, fast + module[0], slow, slow + module[1]});
    }
  }
  return boxes;
}

/// The modules' upper and lower edges cut the face into strips, whose gaps lie between modules.
Face pinwheel_of(const Hybrid& hybrid) {
  const std::vector<PixelBox> modules = modules_of(hybrid);
  std::set<int> edges;
  int width = 0;
  for (const PixelBox& box : modules) {
    edges.insert({box.slow_begin, box.slow_end});
    width = std::max(width, box.fast_end);
  }
  Face face{{width, *edges.rbegin()}, hybrid.family.pixel_size_mm, {}, hybrid.family.silicon_mm};
  int top = 0;
  for (const int bottom : edges) {
    int reached = 0;
    const auto mask_up_to = [&](int fast) {
      if (reached < fast && top < bottom) {
        face.gaps.push_back({0, reached, fast, top, bottom});
      }
    };
    for (const PixelBox& box : modules) {
      if (box.slow_begin <= top && top < box.slow_end) {
        mask_up_to(box.fast_begin);
        reached = box.fast_end;
      }
    }
    mask_up_to(width);
    top = bottom;
  }
  return face;
}

Face binned(const Ccd& ccd, std::int64_t binning) {
  if (ccd.unbinned_pixels % binning != 0) {
    std::string allowed = "1";
    for (int each = 2; each <= most_binning; ++each) {
      allowed += ccd.unbinned_pixels % each == 0 ? worded(", ", each) : "";
    }
    refuse("detector.binning = ", binning, " does not divide ", ccd.unbinned_pixels,
           " pixels: give one of ", allowed);
  }
  const std::int64_t pixels = ccd.unbinned_pixels / binning;
  return {pixels, ccd.width_mm / static_cast<double>(pixels)};
}

std::string spelling_of(std::string_view name) {
  std::string letters;
  for (const unsigned char letter : name) {
    if (std::isspace(letter) == 0 && letter != '_' && letter != '-') {
      letters += static_cast<char>(std::tolower(letter));
    }
  }
  return letters;
}

const Model& model_named(std::string_view name) {
  // Where a Rayonix has only the form HS, its users often leave those letters out.
  for (const std::string& spelling : {spelling_of(name), spelling_of(name) + "hs"}) {
    for (const Model& model : models) {
      if (spelling_of(model.name) == spelling) {
        return model;
      }
    }
  }
  std::string known;
  for (const Model& model : models) {
    known += worded(known.empty() ? "" : ", ", model.name);
  }
  refuse("detector.name = '", name, "': give square, or one of ", known);
}

Face face_of(const NamedDetectorParameters& p) {
  const Model* model = spelling_of(p.name) == "square" ? nullptr : &model_named(p.name);
  const Ccd* ccd = model == nullptr ? nullptr : std::get_if<Ccd>(&model->build);
  if (ccd == nullptr && p.binning) {
    refuse("detector.binning has no use for '", p.name, "', which is no Rayonix: remove it");
  }
  if (model == nullptr) {
    if (!p.size || !p.pixel_size_mm) {
      refuse("detector.name = 'square': give size and pixel_size_mm as well");
    }
    require_within("detector.pixel_size_mm", *p.pixel_size_mm, 1e-6, 1e4);
    for (const std::int64_t side : *p.size) {
      require_within("detector.size", static_cast<double>(side), 1, limits::panel_side);
    }
    return {*p.size, *p.pixel_size_mm};
  }
  if (p.size || p.pixel_size_mm) {
    refuse("detector.name = '", p.name, "' sets size and pixel_size_mm: remove them");
  }
  if (ccd != nullptr) {
    return binned(*ccd, p.binning.value_or(usual_binning));
  }
  const auto& hybrid = std::get<Hybrid>(model->build);
  return hybrid.quadrant_offset == 0 ? grid_of(hybrid) : pinwheel_of(hybrid);
}

} // namespace

DetectorParameters named_detector(const NamedDetectorParameters& parameters) {
  require_ranges(parameters);
  Face face = face_of(parameters);
  const auto [fast, slow] = parameters.beam_centre_px.value_or(
      std::array{static_cast<double>(face.size[0]) / 2, static_cast<double>(face.size[1]) / 2});
  const double pixel_mm = face.pixel_size_mm;
  for (const double centre : {fast, slow}) {
    require_within("detector.beam_centre_px", centre, limits::position_mm.low / pixel_mm,
                   limits::position_mm.high / pixel_mm);
  }
  const Mat3 arm = about_xyz({parameters.two_theta_deg, 0, 0});
  const Panel panel{arm * Vec3{-pixel_mm * fast, pixel_mm * slow, -parameters.distance_mm},
                    arm * Vec3{1, 0, 0},
                    arm * Vec3{0, -1, 0},
                    {pixel_mm, pixel_mm},
                    face.size};
  DetectorParameters detector{
      .panels = {panel}, .thickness_mm = face.silicon_mm, .masked = std::move(face.gaps)};
  if (face.silicon_mm > 0) {
    detector.material = "Si";
  }
  detector.integrating =
      spelling_of(parameters.name) != "square" && model_named(parameters.name).integrates();
  return detector;
}

} // namespace exabragg::experiment
