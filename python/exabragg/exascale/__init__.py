"""simtbx's nanoBragg and exascale interface, so that its scripts run on exabragg.

The names, keywords, units and defaults are simtbx's. What is not supported raises.
"""

from exabragg._base.public import publish as _publish
from exabragg.exascale import (
    anisotropic_mosaicity,
    diffBragg_utils,
    forward_models,
    nanoBragg_beam,
    nanoBragg_crystal,
    sim_data,
    utils,
)
from exabragg.exascale._api import exascale_api, exascale_api_small_whitelist, get_exascale
from exabragg.exascale._channels import DeviceWrapper, gpu_energy_channels, gpu_instance
from exabragg.exascale._detectors import gpu_detector, gpu_detector_small_whitelist
from exabragg.exascale._diffbragg import diffBragg
from exabragg.exascale._diffuse import diffuse_api
from exabragg.exascale._files import nexus_factory
from exabragg.exascale._lending import lend_simtbx_names
from exabragg.exascale._nanobragg import nanoBragg, testuple
from exabragg.exascale._settings import convention, pivot, shapetype
from exabragg.exascale.utils import flexBeam_sim_colors, get_xray_beams, sim_background

__all__ = [
    "DeviceWrapper",
    "anisotropic_mosaicity",
    "convention",
    "diffBragg",
    "diffBragg_utils",
    "diffuse_api",
    "exascale_api",
    "exascale_api_small_whitelist",
    "flexBeam_sim_colors",
    "forward_models",
    "get_exascale",
    "get_xray_beams",
    "gpu_detector",
    "gpu_detector_small_whitelist",
    "gpu_energy_channels",
    "gpu_instance",
    "lend_simtbx_names",
    "nanoBragg",
    "nanoBragg_beam",
    "nanoBragg_crystal",
    "nexus_factory",
    "pivot",
    "shapetype",
    "sim_background",
    "sim_data",
    "testuple",
    "utils",
]

_publish(globals())
