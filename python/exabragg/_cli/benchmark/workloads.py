"""The workloads of single images, by name."""

from dataclasses import replace

from exabragg._cli.benchmark.experiments import EXPERIMENTS
from exabragg._cli.benchmark.synchrotron import Synchrotron
from exabragg._cli.benchmark.workload import Workload
from exabragg._experiment.crystal import Diffuse
from exabragg._experiment.scan import Scan

_SWEEP = Synchrotron(
    "A frame of 0.2°, 3,000 Å, 0.1°", scan=Scan(axis=(1, 0, 0), start_deg=0, width_deg=0.2)
)
_CONTINUOUS = {
    "ls49-continuous": Workload("LS49, 30 cells, continuous", method="continuous"),
    "sweep": _SWEEP,
    "sharp-still": Synchrotron("A still, 10,000 Å, 0.1°", domain_size_A=10_000),
    "wide-still": Synchrotron("A still, 1,000 Å, 0.5°", domain_size_A=1000, mosaic_spread_deg=0.5),
}

WORKLOADS = {
    "ls49-10": Workload("LS49, 10 cells", cells=10),
    "ls49-30": Workload("LS49, 30 cells"),
    "ls49-72": Workload("LS49, 72 cells", cells=72),
    "ls49-loop": Workload(
        "LS49, 30 cells, a loop with its own beams and crystals", own_objects=True
    ),
    "training": Workload(
        "512 x 512 with water and noise, in batches", pixels_across_panel=512, batch=64
    ),
    "shoeboxes": Workload("Shoeboxes, copied to the host", brightest=100_000, copied_to_host=True),
    "7600-pixels": Workload("7,600 pixels of LS49, 30 cells", brightest=7600),
    "square": Workload("LS49, 30 cells, square", shape="square"),
    "round": Workload("LS49, 30 cells, round", shape="round"),
    "water": Workload("Water, 100 channels", cells=None),
    "diffuse": Workload(
        "Diffuse halos on the shoeboxes",
        brightest=100_000,
        diffuse=Diffuse(gamma_A=(50, 75, 100), sigma_A=(0.4, 0.5, 0.6)),
    ),
    "mosaic": Workload(
        "One wavelength, 1,000 domains over 1°", channels=1, domains=1000, mosaic_spread_deg=1
    ),
    "rotation": Workload(
        "0.2° in 200 steps, 25 directions",
        channels=1,
        domains=1,
        mosaic_spread_deg=0,
        divergence_steps=5,
        scan=Scan(axis=(1, 0, 0), start_deg=0, width_deg=0.2, steps=200),
    ),
    "large-cell": Workload("300 Å cell, 10 cells", cubic_cell_A=300, cells=10),
    "panels": Workload(
        "256 panels, 3 layers, 3 x 3 sub-pixels",
        panels_across=16,
        pixels_across_panel=188,
        sensor_layers=3,
        oversample=3,
    ),
    "pixels-x10": Workload("LS49, 30 cells, 90 million pixels", pixels_across_panel=9487),
    "channels-x10": Workload("LS49, 30 cells, 1,000 channels", channels=1000),
    "domains-x10": Workload("LS49, 30 cells, 250 domains", domains=250),
    **{name: replace(each, mosaic_method="normal") for name, each in _CONTINUOUS.items()},
    **{
        f"{name.removesuffix('-continuous')}-spiral": replace(each, title=f"{each.title}, spiral")
        for name, each in _CONTINUOUS.items()
    },
    **EXPERIMENTS,
    "sweep-100nm": replace(
        _SWEEP, title="The frame, 1,000 Å", domain_size_A=1000, mosaic_method="normal"
    ),
    "sweep-10um": replace(
        _SWEEP, title="The frame, 10 µm", domain_size_A=100_000, mosaic_method="normal"
    ),
    "sweep-sampled": replace(
        _SWEEP,
        title="The frame, spiral, in 25 domains and 10 steps",
        method="discrete",
        scan=Scan(axis=(1, 0, 0), start_deg=0, width_deg=0.2, steps=10),
    ),
}
