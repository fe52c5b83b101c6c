"""The reference cases, driven through exabragg.exascale as simtbx was driven to make them.

The two with a resolution limit are left out: nanoBragg's Python has no such setting.
"""

import tomllib

import numpy as np
import pytest

from exabragg.exascale import diffuse_api, get_xray_beams, gpu_energy_channels, nanoBragg, shapetype
from norms import error
from simtbx_scripts import array, beam_of, detector_of, on_gpu


class Case:
    def __init__(self, folder):
        self.folder = folder
        self.job = tomllib.loads((folder / "job.toml").read_text())
        self.beam = self.job["beam"]
        self.sources = len(self.beam["wavelengths_A"])
        self.panels = self.job["detector"]["panels"]
        if thickness_mm := self.job["detector"].get("thickness_mm"):
            self.step_mm = thickness_mm / self.job["detector"]["layers"]
            self.panels[0]["origin_mm"][2] -= self.step_mm / 2

    def tables(self):
        lists = [np.loadtxt(self.folder / name) for name in self.job["structure_factors"]["files"]]
        return [(each[:, :3], each[:, 3]) for each in lists]

    def simulation(self, panel_id=0):
        job, beam = self.job, beam_of(self.beam["direction"])
        sim = nanoBragg(detector_of(*self.panels), beam, panel_id=panel_id)
        self.light(sim, range(self.sources), beam)
        if crystal := job.get("crystal"):
            sim.Fhkl_tuple = self.tables()[0]
            sim.Amatrix = np.linalg.inv([crystal[edge] for edge in ("a_A", "b_A", "c_A")]).T
            sim.Ncells_abc, sim.spot_scale = crystal["cells"], crystal["scale"]
            sim.xtal_shape = shapetype[crystal["shape"].title()]
            if "mosaic_rotations" in crystal:
                sim.set_mosaic_blocks(np.load(self.folder / crystal["mosaic_rotations"]))
        if scan := job.get("scan"):
            sim.spindle_axis = scan["axis"]
            sim.phi_deg = scan["start_deg"] + scan["width_deg"] / scan["steps"] / 2
            sim.osc_deg, sim.phisteps = scan["width_deg"], scan["steps"]
        if (sensor := job["detector"]).get("thickness_mm"):
            sim.detector_thick_mm = sensor["thickness_mm"]
            sim.detector_thicksteps = sensor["layers"]
            sim.detector_thickstep_mm = self.step_mm
            sim.detector_attenuation_length_mm = sensor["attenuation_length_mm"]
        if background := job.get("background"):
            sim.Fbg_vs_stol = np.loadtxt(self.folder / background["file"])
            sim.amorphous_sample_size_mm = 10, 10, 10
            sim.amorphous_molecular_weight_Da = 6.02214179e23 / background["molecules"]
        sim.oversample = job["sampling"]["oversample"]
        return sim

    def light(self, sim, sources, beam):
        spectrum = [(self.beam["wavelengths_A"][i], self.beam["weights"][i]) for i in sources]
        sim.xray_beams = get_xray_beams(spectrum, beam)
        sim.fluence, sim.polarization = self.beam["fluence_per_m2"], self.beam["kahn_factor"]
        sim.polar_vector = self.beam["polarization_axis"]

    def on_gpu(self):
        sim, channels = self.simulation(), gpu_energy_channels(deviceId=0)
        for table in self.tables():
            channels.structure_factors_to_GPU_direct(0, *table)
        return sim, channels, *on_gpu(sim, detector_of(*self.panels))

    def check(self, image):
        tolerance = float((self.folder / "tolerance").read_text())
        assert error(image, np.load(self.folder / "expected.npy")) <= tolerance


@pytest.mark.parametrize(
    "name",
    [
        *("background", "gauss", "mosaic", "multipanel", "oversampled", "oversampled_thick"),
        *("polychromatic", "round_triclinic", "scan", "scan_mosaic", "square", "thick_sensor"),
        "tilted_polarized",
    ],
)
def test_one_run_with_all_sources(reference, name):
    case, panels = Case(reference / name), []
    for panel_id in range(len(case.panels)):
        sim = case.simulation(panel_id)
        if "crystal" in case.job:
            sim.add_nanoBragg_spots()
        if "background" in case.job:
            sim.add_background()
        panels.append(array(sim.raw_pixels) / case.sources)
    case.check(panels)


@pytest.mark.parametrize("name", ["anomalous", "divergence", "multipanel", "scan_mosaic"])
def test_one_call_for_each_source(reference, name):
    case = Case(reference / name)
    sim, channels, api, detector = case.on_gpu()
    directions = case.beam.get("directions", [case.beam["direction"]] * case.sources)
    for source, weight in enumerate(case.beam["weights"]):
        case.light(sim, [source], beam_of(directions[source]))
        channel = source % channels.get_nchannels()
        api.add_energy_channel_from_gpu_amplitudes(channel, channels, detector, weight)
    detector.scale_in_place(1 / sum(case.beam["weights"]))
    case.check(array(detector.get_raw_pixels()))


def test_diffuse_has_the_strength_that_simtbx_is_fixed_at(reference):
    case = Case(reference / "diffuse")
    _, channels, api, detector = case.on_gpu()
    halos = diffuse_api()
    halos.enable, halos.laue_group_num, halos.rotate_principal_axes = True, 3, "a,b,c"
    halos.anisoG = case.job["diffuse"]["gamma_A"]
    halos.anisoU = np.square(case.job["diffuse"]["sigma_A"])
    api.diffuse = halos
    api.add_energy_channel_mask_allpanel(0, channels, detector, np.arange(128 * 96))
    case.check(array(detector.get_raw_pixels()))
