// What the kernel asks of one kind of term, such as Gaussian spots or the background.
#pragma once

#include "simtbx/render/packet.hpp"
#include "simtbx/scene/culling.hpp"

#include <concepts>

namespace exabragg::render {

/// Terms may decide for themselves whether they may reach a box of pixels.
template <class Terms>
concept SelfCulledTerms = requires(const ExposedPanel& exposed, const PixelBox& box) {
  { Terms::may_reach(exposed, box) } -> std::same_as<bool>;
};

/// Otherwise culling asks which lattices have these terms, and how near to a reflection they lie.
template <class Terms>
concept CulledTerms = requires(const Lattice& lattice) {
  { Terms::apply_to(lattice) } -> std::same_as<bool>;
  { Terms::demand(lattice) } -> std::same_as<Demand>;
};

/// Each worker makes one object of a kind of term, and has it sum packet after packet. An image's
/// terms do that in add(exposed, packet, photons).
template <class Terms>
concept TermKind = std::constructible_from<Terms, Worker&> && requires {
  /// Kokkos's profiling tools know the kernel by this name.
  { Terms::label } -> std::convertible_to<const char*>;
  /// This says whether tiles that no reflection reaches are skipped.
  { Terms::culled } -> std::convertible_to<bool>;
  /// This says whether a packet is work enough for a GPU to share one tile among several workers.
  { Terms::costly } -> std::convertible_to<bool>;
  /// A GPU gives each thread about this many registers.
  { Terms::registers } -> std::convertible_to<int>;
} && (!Terms::culled || CulledTerms<Terms> || SelfCulledTerms<Terms>);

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
