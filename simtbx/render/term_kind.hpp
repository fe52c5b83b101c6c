// What the kernel asks of one kind of term, such as Gaussian spots or halos.
#pragma once

#include "policies/memory_policy.hpp"
#include "simtbx/render/packet.hpp"
#include "simtbx/scene/culling.hpp"
#include "simtbx/spots/list.hpp"

#include <concepts>

namespace exabragg::render {

/// Culling asks which lattices have these terms, and how near to a reflection they lie.
template <class Terms>
concept CulledTerms = requires(const Lattice& lattice) {
  { Terms::apply_to(lattice) } -> std::same_as<bool>;
  { Terms::demand(lattice) } -> std::same_as<Demand>;
};

/// Terms that find their own reflections, or have none.
template <class Terms>
concept SearchingTerms = std::constructible_from<Terms, Worker&> && requires {
  /// Whether tiles that no reflection reaches are skipped.
  { Terms::culled } -> std::convertible_to<bool>;
  /// Whether a packet is work enough for a GPU to share one tile among several workers.
  { Terms::costly } -> std::convertible_to<bool>;
} && (!Terms::culled || CulledTerms<Terms>);

/// Terms that come from the list of spots. They are told of each tile before its packets.
template <class Terms>
concept ListedTerms = std::constructible_from<Terms, Worker&, const spots::List&> &&
                      requires(Terms terms, const Tile& tile, Slice entries) {
                        /// Whether the list's patches are in float64.
                        { Terms::exact } -> std::convertible_to<bool>;
                        terms.enter(tile, entries);
                        /// Whether the tile's other packets can be skipped.
                        { terms.is_dark() } -> std::same_as<bool>;
                      };

/// Each worker makes one object of a kind of term, and has it sum packet after packet. An image's
/// terms do that in add(exposed, packet, photons).
template <class Terms>
concept TermKind = requires {
  /// Kokkos's profiling tools know the kernel by this name.
  { Terms::label } -> std::convertible_to<const char*>;
  /// A GPU gives each thread about this many registers.
  { Terms::registers } -> std::convertible_to<int>;
} && (SearchingTerms<Terms> || ListedTerms<Terms>);

/// Terms whose threads share more than device::Scratch holds name a type that extends it.
template <class Terms> struct ScratchOf {
  using Type = device::Scratch;
};
template <class Terms>
  requires requires { typename Terms::Scratch; }
struct ScratchOf<Terms> {
  using Type = Terms::Scratch;
};

} // namespace exabragg::render
