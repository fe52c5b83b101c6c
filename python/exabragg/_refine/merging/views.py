"""Which lattices see their reflections just as others do, as in a scan across one crystal."""

import numpy as np
from scipy.spatial import KDTree

from exabragg._base.layout import unit
from exabragg._refine import bases
from exabragg._refine.merging.data_set import DataSet
from exabragg._refine.solving.batch import Flags

_SAME_VIEW = 3
"""Views within so many rocking widths light the same spots, at much the same partialities."""
_MOSTLY, _SAMPLE = 4, 2000
_MEASURED_SHARE = 0.5
"""About this share of a lattice's boxes measure their reflection."""


def unchecked(data: DataSet, reflections: int) -> Flags:
    """The lattices whose reflections are seen again mostly in the same view.

    Such lattices share the errors of their partialities. So they agree however they all lie, and
    their agreement can neither steer them nor tell how good their model is.
    """
    merged = data.merged
    cells_A, records = data.cells_A[merged], data.lattices[merged]
    # A view is the beam's direction in the crystal. It is taken to axes that all lattices share.
    to_axes = np.linalg.inv(np.linalg.cholesky(np.median(bases.metrics_of(cells_A), axis=0))).T
    beams = np.vecdot(cells_A, data.directions[merged][:, np.newaxis])
    laue = np.unique(np.vstack([r := data.first.setup.symmetry.rotations, -r]), axis=0)
    own, reach = unit(beams @ to_axes), _SAME_VIEW * np.median(records["rocking"])
    tree = KDTree(own[:: -(-len(own) // _SAMPLE)])
    found, repeats = np.zeros((2, len(own)))
    for rotation in laue:  # A view that lies on an element of symmetry is found several times over.
        views = unit(beams @ rotation @ to_axes)
        found += tree.query_ball_point(views, reach, return_length=True)
        repeats += np.linalg.norm(views - own, axis=1) <= reach
    alike = found / repeats * len(own) / tree.n
    others = (len(beams) - alike) * _MEASURED_SHARE * np.median(records["boxes"]) / reflections
    flags = merged.copy()
    flags[merged] = alike - 1 > _MOSTLY * others.clip(0)
    return flags
