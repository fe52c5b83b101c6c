"""Trains a small network to find Bragg spots, on stills that are rendered as it goes.

Each batch of images and masks reaches PyTorch where it was rendered, so on a GPU none crosses the
bus.
It needs PyTorch, and exits with 0 if the network finds the spots of shots that it has not seen.
"""

import sys
from itertools import islice
from typing import Any

import numpy as np
import torch

import exabragg

BATCH, STEPS, HELD_OUT = 4, 150, 32


def make_series() -> exabragg.Series:
    indices = np.mgrid[-16:17, -16:17, -16:17].reshape(3, -1).T
    amplitudes = np.random.default_rng(0).rayleigh(200, len(indices)) * indices.any(axis=1)
    beam = exabragg.Beam(energy_eV=9500, photons=1e12, spot_size_um=2)
    return exabragg.Series(
        exabragg.Detector.named("square", size=96, pixel_size_mm=0.5, distance_mm=80),
        exabragg.StructureFactors(indices, amplitudes),
        beam=beam,
        crystal=exabragg.Crystal(
            unit_cell=(40, 45, 50, 90, 90, 90), domain_size_A=200, illuminated_volume_um3=2
        ),
        background=exabragg.Background.from_material("water", thickness_mm=0.0005, beam=beam),
        noise=exabragg.Noise(seed=0),
        count=BATCH * STEPS + HELD_OUT,
        orientation="random",
        lattices={"choice": [0, 1, 2], "weights": [1, 6, 3]},
        intensity={"gamma": [1, 0.2]},
        distance_mm={"uniform": [70, 90]},
        parts=["spot_mask"],
        spot_threshold=50,
    )


def tensors(images: exabragg.Result, labels: dict[str, Any]) -> tuple[torch.Tensor, torch.Tensor]:
    """Inputs and targets, as [shot, panel, slow, fast]."""
    counts, masks = torch.from_dlpack(images), torch.from_dlpack(labels["spot_mask"])
    return torch.log1p(counts) - 3, masks.float()


def main() -> int:
    torch.manual_seed(0)
    series = make_series()
    unseen, truth = tensors(*series.batch(range(BATCH * STEPS, len(series))))
    network = torch.nn.Sequential(
        torch.nn.Conv2d(1, 8, 5, padding="same", padding_mode="replicate"),
        torch.nn.ReLU(),
        torch.nn.Conv2d(8, 1, 1),
    ).to(unseen.device)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.03)
    for images, labels in islice(series.batches(BATCH), STEPS):
        inputs, targets = tensors(images, labels)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(network(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    found = network(unseen) > 0
    overlap = float(2 * (found * truth).sum() / (found.sum() + truth.sum()))
    print(f"F1 score of spot pixels in {HELD_OUT} unseen shots: {overlap:.2f}")
    return 0 if overlap > 0.8 else 1


if __name__ == "__main__":
    sys.exit(main())
