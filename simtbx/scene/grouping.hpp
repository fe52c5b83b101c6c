// Sorts items into groups that are close together, for culling.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <type_traits>

namespace exabragg::scene {

/// Reorders `items` into runs whose coordinates, a std::array of double, each span at most `width`.
/// Calls emit(run, lowest, highest) for each run in turn.
template <class Item, class Coordinates, class Emit>
void group_nearby(std::span<Item> items, double width, const Coordinates& coordinates,
                  const Emit& emit) {
  auto lowest = coordinates(items.front());
  auto highest = lowest;
  for (const Item& item : items) {
    const auto point = coordinates(item);
    for (std::size_t axis = 0; axis < point.size(); ++axis) {
      lowest[axis] = std::min(lowest[axis], point[axis]);
      highest[axis] = std::max(highest[axis], point[axis]);
    }
  }
  std::size_t widest = 0;
  for (std::size_t axis = 1; axis < lowest.size(); ++axis) {
    if (highest[axis] - lowest[axis] > highest[widest] - lowest[widest]) {
      widest = axis;
    }
  }
  if (highest[widest] - lowest[widest] <= width) {
    emit(items, lowest, highest);
    return;
  }
  const double middle = (lowest[widest] + highest[widest]) / 2;
  const auto upper = std::partition(items.begin(), items.end(), [&](const Item& item) {
    return coordinates(item)[widest] <= middle;
  });
  group_nearby(std::span(items.begin(), upper), width, coordinates, emit);
  group_nearby(std::span(upper, items.end()), width, coordinates, emit);
}

} // namespace exabragg::scene
