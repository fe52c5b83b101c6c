#include "simtbx/physics/line_rule.hpp"

#include <array>
#include <vector>

namespace exabragg::physics {
namespace {

/// The nodes of each rule up to its middle; the others mirror them. Each rule has the line's mass
/// and variance. Its other numbers are a least-squares fit to the line as LineRule::of's longest
/// blur leaves it, and to the flat density of many segments in a row. The last rule is also fitted
/// to the line's cumulative distribution, which is what a box sees of a sharp line.
constexpr std::array<LineNode, 20> halves{{
    {1, 0, 0.2886751},
    {0.5, -0.2499754, 0.1443801},
    {0.2400525, -0.3636514, 0.0813328},
    {0.5198950, 0, 0.1790498},
    {0.1556607, -0.4067051, 0.0551190},
    {0.3443393, -0.1679600, 0.1290216},
    {0.1070909, -0.4324370, 0.0391853},
    {0.1938736, -0.2780594, 0.0927857},
    {0.3980710, 0, 0.1555725},
    {0.0813726, -0.4476430, 0.0299501},
    {0.1361196, -0.3323652, 0.0712657},
    {0.2825078, -0.1374343, 0.1222751},
    {0.0627696, -0.4586999, 0.0231310},
    {0.0998365, -0.3701387, 0.0561100},
    {0.1673926, -0.2378458, 0.0946501},
    {0.3400026, 0, 0.1427602},
    {0.0406425, -0.4716199, 0.0173990},
    {0.0735067, -0.4109242, 0.0391714},
    {0.1257291, -0.3069543, 0.0708519},
    {0.2601217, -0.1266123, 0.1150319},
}};

std::vector<LineNode> whole_rules() {
  std::vector<LineNode> nodes;
  std::span<const LineNode> rest = halves;
  for (int order = 1; order <= LineRule::highest_order; ++order) {
    const auto half = rest.first((order + 1) / 2);
    nodes.insert(nodes.end(), half.begin(), half.end());
    for (int i = order / 2 - 1; i >= 0; --i) {
      nodes.push_back({half[i].weight, -half[i].mean, half[i].deviation});
    }
    rest = rest.subspan(half.size());
  }
  constexpr double spacing = 1.0 / LineRule::flat_order;
  for (int i = 0; i < LineRule::flat_order; ++i) {
    nodes.push_back({spacing, (i + 0.5) * spacing - 0.5, spacing / 1.5});
  }
  return nodes;
}

} // namespace

std::span<const LineNode> line_nodes() {
  static const std::vector<LineNode> nodes = whole_rules();
  return nodes;
}

} // namespace exabragg::physics
