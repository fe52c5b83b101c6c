"""Made-up amplitudes that cost as much to use as a protein's, and differ in every channel."""

import numpy as np

from exabragg._base.symmetry import Symmetry
from exabragg._base.unit_cell import standard_vectors
from exabragg._experiment.amplitudes.dispersion import SiteGroup
from exabragg._experiment.structure_factors import StructureFactors, _state

_B_FACTOR_A2 = 20
_EDGES_EV = (7112, 7117, 7122)
_ELECTRONS = (1000, 3, 3, 3)
"""The typical size of F₀, and of the G of each edge's sites."""
_POOL = 100_003


def made_up(
    unit_cell: tuple[float, ...], *, centred: bool, d_min_A: float = 1.7, edges: bool = True
) -> StructureFactors:
    """Follows Wilson's statistics. If `centred`, it has only the reflections with h + k even.

    With `edges`, three groups of sites have an absorption edge near 7,120 eV.
    """
    groups = tuple(map(_edge, _EDGES_EV)) if edges else ()
    electrons = _ELECTRONS[: 1 + len(groups)]
    reciprocal = np.linalg.inv(standard_vectors("unit_cell", unit_cell)).T
    h_max, k_max, l_max = (int(edge / d_min_A) for edge in unit_cell[:3])
    layer = np.mgrid[0:1, -k_max : k_max + 1, -l_max : l_max + 1].reshape(3, -1).T.astype(np.int32)
    in_layer = layer @ reciprocal
    indices, damping = [], []
    for h in range(-h_max, h_max + 1):
        q = in_layer + h * reciprocal[0]
        q2 = np.einsum("ij,ij->i", q, q)
        listed = (q2 > 0) & (q2 <= d_min_A**-2)
        if centred:
            listed &= (h + layer[:, 1]) % 2 == 0
        indices.append(layer.compress(listed, axis=0) + np.array([h, 0, 0], np.int32))
        damping.append(np.exp(-_B_FACTOR_A2 / 4 * q2[listed], dtype=np.float32))
    # Repeating one pool of draws keeps a large cell quick to make.
    pool = np.random.default_rng(0).standard_normal((_POOL, 2 * len(electrons)), np.float32)
    pool *= np.repeat(electrons, 2)
    parts = np.resize(pool, (sum(map(len, indices)), pool.shape[1]))
    parts *= np.concatenate(damping)[:, np.newaxis]
    state = _state(
        np.concatenate(indices),
        Symmetry().overridden(unit_cell, None),
        _parts=parts.view(np.complex64),
        _groups=groups,
    )
    return StructureFactors._from_state(state)


def _edge(energy_eV: float) -> SiteGroup:
    """f' and f" of a broadened absorption edge, about as strong as iron's."""
    energies = np.arange(7000.0, 7251.0)
    values = 1.1 * np.log((energies - energy_eV - 2j) / 7000) + 4j
    return SiteGroup(f"an edge at {energy_eV} eV", energies, values.astype(np.complex128))
