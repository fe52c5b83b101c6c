// Shares out among the workers the tiles that a list of spots has found lit.
#pragma once

#include "simtbx/render/lit_tiles.hpp"
#include "simtbx/spots/builder.hpp"

namespace exabragg::render {

template <ListedTerms Terms, PixelIndexing Indexing> struct ListedTiles {
  /// A CPU's workers take neighbours together, which share spots and lines of the image.
  static constexpr int taken_together = device::on_gpu ? 1 : 4;

  Scene scene;
  Indexing indexing;
  Queue* queue;
  spots::ListedPiece piece;

  [[nodiscard]] EXABRAGG_INLINE Terms terms_of(Worker& worker) const {
    return Terms(worker, piece.list);
  }

  /// Calls visit(tile, first item) for the packets that fall to this worker.
  template <class Visit>
  EXABRAGG_INLINE void for_each_packet(Worker& worker, Terms& terms, const Visit& visit) const {
    for (std::int64_t first = 0; (first = worker.take(&queue->taken, taken_together) -
                                          piece.first_taken) < piece.lit_count &&
                                 first >= 0;) {
      for (int i = 0; i < taken_together && first + i < piece.lit_count; ++i) {
        const spots::LitTile lit = piece.list.lit[first + i];
        const Uniform<Tile> tile(worker, indexing.tile(lit.number));
        terms.enter(*tile, lit.entries);
        for (int item = 0; item < tile->items; item += device::lanes) {
          visit(*tile, item);
          if (terms.is_dark()) {
            break;
          }
        }
      }
    }
  }
};

} // namespace exabragg::render
