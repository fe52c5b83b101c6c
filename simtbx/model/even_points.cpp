#include "simtbx/model/even_points.hpp"

#include "simtbx/model/quantile.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace exabragg::detail {
namespace {

using Column = std::vector<double>;

/// The middles of `count` equal parts of (0, 1), in the order of the multiples of `step`, modulo 1.
Column shuffled_shares(std::size_t count, double step) {
  Column shares(count);
  for (std::size_t i = 0; i < count; ++i) {
    const double multiple = 0.5 + static_cast<double>(i + 1) * step;
    shares[i] = multiple - std::floor(multiple);
  }
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return shares[i]; });
  for (std::size_t rank = 0; rank < count; ++rank) {
    shares[order[rank]] = (static_cast<double>(rank) + 0.5) / static_cast<double>(count);
  }
  return shares;
}

double mean_product(const Column& a, const Column& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0) / static_cast<double>(a.size());
}

/// One point of each pair. It has fewer columns than laws if they came out too much alike.
std::vector<Column> halves(std::span<const Law> laws, std::size_t pairs) {
  // The inverse powers of the root of x^d = x + 1 fill a cube evenly, as the golden ratio does a
  // line.
  const bool is_mixed = std::ranges::count(laws, Law::mixed) > 0;
  const double dimensions = std::max(static_cast<double>(laws.size()) + (is_mixed ? 1 : 0), 2.0);
  double root = 2;
  for (int round = 0; round < 40; ++round) {
    root = std::pow(1 + root, 1 / dimensions);
  }
  const Column factors = shuffled_shares(pairs, std::pow(root, 1 - dimensions));
  std::vector<Column> columns;
  for (const Law law : laws) {
    Column column = shuffled_shares(pairs, std::pow(root, -static_cast<double>(columns.size())));
    for (std::size_t i = 0; i < pairs; ++i) {
      const double share = columns.empty() ? (1 + column[i]) / 2 : column[i];
      column[i] = law == Law::uniform ? share - 0.5 : normal_quantile(share);
      column[i] *= law == Law::mixed ? factors[i] : 1;
    }
    const double before = mean_product(column, column);
    for (const Column& earlier : columns) {
      const double overlap = mean_product(column, earlier);
      for (std::size_t i = 0; i < pairs; ++i) {
        column[i] -= overlap * earlier[i];
      }
    }
    const double variance = mean_product(column, column);
    if (variance <= 0.01 * before) {
      break;
    }
    for (double& value : column) {
      value /= std::sqrt(variance);
    }
    columns.push_back(std::move(column));
  }
  return columns;
}

} // namespace

std::vector<Column> even_points(std::span<const Law> laws, std::int64_t least) {
  std::size_t pairs = std::max(static_cast<std::size_t>(least + 1) / 2, laws.size());
  std::vector<Column> columns = halves(laws, pairs);
  while (columns.size() < laws.size()) {
    columns = halves(laws, ++pairs);
  }
  for (Column& column : columns) {
    column.resize(2 * pairs);
    for (std::size_t i = 0; i < pairs; ++i) {
      column[pairs + i] = -column[i];
    }
  }
  return columns;
}

} // namespace exabragg::detail
