// The adjoint of Gaussian spots: from a loss's derivatives by each pixel to sums from which its
// gradient follows. It meets the terms that the image has, by the same traversal.
//
// Below, T is a term's photons times its pixel's derivative, H its reflection, and r = metric (h -
// H) its offset in spot widths, so that T is proportional to exp(-c |r|²).
#pragma once

#include "policies/pixel_list.hpp"
#include "simtbx/fit/fixed_sums.hpp"
#include "simtbx/fit/variables.hpp"
#include "simtbx/model/mosaic.hpp"
#include "simtbx/render/stage.hpp"

namespace exabragg::fit {

/// A symmetric matrix.
template <class T> struct Symmetric {
  Vector<T> diagonal;
  Vector<T> across; ///< The elements yz, zx and xy.

  [[nodiscard]] Matrix<T> full() const {
    return {{diagonal.x, across.z, across.y},
            {across.z, diagonal.y, across.x},
            {across.y, across.x, diagonal.z}};
  }
};

/// Over all terms of one lattice of the discrete method.
struct LatticeSums {
  double total;               ///< Σ T
  Symmetric<double> offsets;  ///< Σ T r rᵀ
  Mat3 offset_by_index;       ///< Σ T r Hᵀ
  Symmetric<double> indices;  ///< Σ T H Hᵀ
  double offset_by_spreading; ///< Σ T r · dr/d(log mosaic spread)
};

/// The sums start at 0. Those by row and by channel may be empty, if they are not wanted.
struct AdjointSums {
  std::span<const float> by_pixel;       ///< By slot.
  std::span<Matrix<float>> room;         ///< Scratch, one for each orientation.
  std::span<const int> groups;           ///< Whose f' and f" are fitted.
  std::span<const std::uint8_t> counted; ///< Whether each lattice's domains are given in cells.

  FixedSums<LatticeSums> by_lattice;
  FixedSums<LatticeVariables> by_blur; ///< The gradient of each lattice of the continuous method.
  FixedSums<double> by_row;            ///< The gradient by log |F|.
  FixedSums<double> by_channel;        ///< That by f' and f", as [site, which of them, channel].
};

/// Each queues the kernels for the shots of one method, with one of the work's last two queues.
/// Shots of the discrete method are stills.
void accumulate_discrete_adjoint(const render::Work& work, const PixelList::Indexing& indexing,
                                 const AdjointSums& sums);
void accumulate_continuous_adjoint(const render::Work& work, const PixelList::Indexing& indexing,
                                   const AdjointSums& sums);

} // namespace exabragg::fit
