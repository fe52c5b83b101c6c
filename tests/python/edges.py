"""The absorption edges of an element, from K to M₅."""

import xraylib


def edges_eV(z):
    for shell in range(xraylib.M5_SHELL + 1):
        try:
            yield 1000 * xraylib.EdgeEnergy(z, shell)
        except ValueError:
            return
