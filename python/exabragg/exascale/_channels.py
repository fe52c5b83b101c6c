"""The device, and the amplitudes of each energy channel."""

import os
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np

from exabragg._native._model import InputError
from exabragg.exascale._library import AmplitudeLibrary, AmplitudeTable
from exabragg.exascale._settings import Settings, whole


class OnDevice(Settings):
    """Keeps the `deviceId` that a script gave."""

    def __init__(self, deviceId: int = -1) -> None:
        self._device = whole("deviceId", deviceId, -1, 1 << 16)

    def get_deviceID(self) -> int:
        return self._device


class gpu_instance(OnDevice):
    """Chooses the GPU, if nothing has been rendered yet. A CPU build has no use for it."""

    def __init__(self, deviceId: int = -1) -> None:
        super().__init__(deviceId)
        if self._device >= 0:
            os.environ["KOKKOS_DEVICE_ID"] = str(self._device)

    def finalize_kokkos(self) -> None:
        """Does nothing: Kokkos ends with the process."""


class DeviceWrapper(AbstractContextManager["DeviceWrapper"]):
    """Chooses the GPU on entry, like `gpu_instance`. Kokkos needs no `force` to start."""

    def __init__(self, gpu_id: int, force: bool = False) -> None:
        self.gpu_id = gpu_id

    def __enter__(self) -> Self:
        gpu_instance(self.gpu_id)
        return self

    def __exit__(self, *error: object) -> None:
        """Does nothing: Kokkos ends with the process."""


class gpu_energy_channels(OnDevice):
    """A table of amplitudes in P1 for each channel. `gpu_instance` chooses the device."""

    def __init__(self, deviceId: int = -1) -> None:
        super().__init__(deviceId)
        self._library = AmplitudeLibrary()

    def get_nchannels(self) -> int:
        return len(self._library.tables)

    def structure_factors_to_GPU_direct(
        self, dummy_int: int, indices: Any, amplitudes: Any
    ) -> None:
        """Adds the next channel, whatever `dummy_int` is."""
        tables = self._library.tables
        tables.append(AmplitudeTable.of(indices, amplitudes, tables[-1] if tables else None))

    def structure_factors_replace_GPU_direct(
        self, ichannel: int, indices: Any, amplitudes: Any
    ) -> None:
        """Replaces a channel's amplitudes. Calls that were made before keep the old ones."""
        self._library.tables[ichannel] = AmplitudeTable.of(
            indices, amplitudes, self._table(ichannel)
        )

    def print_Fhkl(self, channel: int, first_element: int, last_element: int) -> None:
        """Prints part of the box of all indices, in which l runs fastest."""
        table = self._table(channel)
        places = table.indices - table.indices.min(axis=0)
        flat = np.ravel_multi_index(tuple(places.T), places.max(axis=0) + 1)
        listed = dict(zip(flat.tolist(), table.amplitudes.tolist(), strict=True))
        for element in range(first_element, last_element):
            print(f"Fhkl[{element}] = {listed.get(element, 0):f}")

    def _table(self, channel: int) -> AmplitudeTable:
        tables = self._library.tables
        if not 0 <= channel < len(tables):
            raise InputError(
                f"there is no channel {channel} among {len(tables)}: "
                "add it with structure_factors_to_GPU_direct"
            )
        return tables[channel]
