"""How a refinement's images are read, beyond what its experiments say."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from exabragg._base.values import Integers
from exabragg._formats.expt_editing import Json
from exabragg._formats.geom_images import Event, ImageLayout
from exabragg._formats.geom_section import Section


@dataclass(frozen=True)
class Reading:
    masked: Integers
    """The boxes of the bad pixels that the user gave."""
    pedestal: float | None
    events: list[Event]
    """There is one for each experiment of a stream."""

    def as_json(self) -> Json:
        layouts = {
            layout: n for n, layout in enumerate(dict.fromkeys(e.layout for e in self.events))
        }
        return {
            "masked": self.masked.tolist(),
            "pedestal": self.pedestal,
            "layouts": [[[*map(asdict, e.panels)], str(e.folder.absolute())] for e in layouts],
            "events": [[layouts[event.layout], event.name] for event in self.events],
        }

    @classmethod
    def from_json(cls, saved: Json) -> Self:
        layouts = [
            ImageLayout([Section(**panel) for panel in panels], Path(folder))
            for panels, folder in saved.get("layouts", ())
        ]
        return cls(
            np.array(saved.get("masked", ()), np.int64).reshape(-1, 5),
            saved.get("pedestal"),
            [Event(layouts[number], name) for number, name in saved.get("events", ())],
        )
