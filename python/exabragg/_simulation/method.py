"""What, in a shot that names no method, calls for the discrete one."""

from exabragg._experiment.detector import Detector
from exabragg._simulation.shot import Shot


def has_counts(shot: Shot, detector: Detector) -> bool:
    """Whether any number of samples is given."""
    return (
        shot.oversample != "auto"
        or detector._has_given_layers
        or shot.beam.divergence_steps is not None
        or (shot.scan is not None and shot.scan.steps != "auto")
        or any(isinstance(crystal.mosaic_domains, int) for crystal in shot.lattices)
    )


def lacks_no_count(shot: Shot) -> bool:
    """Whether the discrete method has nothing to pick."""
    beam = shot.beam
    return (
        shot.oversample != "auto"
        and (beam.divergence_mrad is None or beam.divergence_steps is not None)
        and not (beam.spectrum is not None and beam.spectrum._picked_channels)
        and (shot.scan is None or shot.scan.steps != "auto")
        and all(crystal.mosaic_domains != "auto" for crystal in shot.lattices)
    )


def is_sampled(shot: Shot, detector: Detector) -> bool:
    """Whether it names the discrete method, or is one that the other method would refuse."""
    if shot.method != "auto":
        return shot.method == "discrete"
    is_integrable = shot.beam._is_integrable and all(each._is_integrable for each in shot.lattices)
    return has_counts(shot, detector) or not is_integrable
