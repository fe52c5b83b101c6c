"""What to change in a sampled shot so that the continuous method integrates it."""

from dataclasses import replace

import numpy as np

from exabragg._experiment.crystal import Crystal
from exabragg._experiment.detector import Detector
from exabragg._experiment.structure_factors import StructureFactors
from exabragg._native._model import InputError
from exabragg._simulation.shot import Shot


def continuous_keys(
    shot: Shot, detector: Detector, amplitudes: StructureFactors | None
) -> str | None:
    """Names the keys to give, or is None if the method would refuse the shot even with them."""
    changes = [_changes(crystal) for crystal in shot.lattices]
    try:
        integrated = replace(
            shot,
            method="continuous",
            channel_parts=1,
            oversample="auto",
            beam=shot.beam.replace(divergence_steps=None),
            scan=shot.scan and shot.scan.replace(steps="auto"),
            lattices=tuple(
                crystal.replace(mosaic_domains=None, **keys)
                for crystal, keys in zip(shot.lattices, changes, strict=True)
            ),
        )
        detector = detector.replace(layers="auto")
        integrated.native(detector).validate(
            detector._native, None if amplitudes is None else amplitudes._native
        )
    except InputError:
        return None
    named = {f'crystal.{key} = "{value}"' for keys in changes for key, value in keys.items()}
    given = " and ".join(['sampling.method = "continuous"', *sorted(named)])
    return f"{given}, with no numbers of samples"


def _changes(crystal: Crystal) -> dict[str, str]:
    changes = {} if crystal.shape == "gauss" else {"shape": "gauss"}
    spread, method = crystal.mosaic_spread_deg, crystal.mosaic_method
    if spread is not None and method != "normal" and (method == "nanobragg" or np.ptp(spread)):
        changes["mosaic_method"] = "normal"
    return changes
