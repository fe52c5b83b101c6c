"""Changed copies of the JSON of a DIALS .expt file. What is not changed is kept as it was."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from exabragg._base.values import Floats
from exabragg._formats.expt import frame_matrix
from exabragg._formats.expt_schema import CoordinateFrame

Json: TypeAlias = dict[str, Any]
_LOOKUPS = ("mask", "gain", "pedestal", "dx", "dy", "template")


def with_models(document: Json, models: Mapping[str, Sequence[Json]]) -> Json:
    """Gives each experiment its entry in each of the lists. Equal neighbours share one."""
    entries = [dict(entry) for entry in document["experiment"]]
    changed = document | {"experiment": entries}
    for name, listed in models.items():
        kept = changed[name] = []
        for entry, model in zip(entries, listed, strict=True):
            if name == "crystal" or not kept or kept[-1] != model:
                kept.append(model)
            entry[name] = len(kept) - 1
    return changed


def with_lookups(document: Json, files: Mapping[int, Mapping[str, Path]]) -> Json:
    """Names these masks and maps in the imagesets of these numbers."""
    imagesets = [
        imageset | {kind: str(path.absolute()) for kind, path in files.get(number, {}).items()}
        for number, imageset in enumerate(document["imageset"])
    ]
    return document | {"imageset": imagesets}


def with_absolute_paths(document: Json, folder: Path, images: Mapping[str, Path]) -> Json:
    """Makes the copy independent of the original's `folder`. `images` says where some files are."""
    folders = {Path(name).parent: file.parent for name, file in images.items()}

    def absolute(name: str) -> str:
        moved = folders.get(Path(name).parent, folder / Path(name).parent) / Path(name).name
        return os.path.abspath(images.get(name, moved))  # noqa: PTH100 (links are kept)

    def fixed(imageset: Json) -> Json:
        changes = {key: absolute(name) for key in _LOOKUPS if (name := imageset.get(key))}
        listed = {"images": [*map(absolute, imageset["images"])]} if "images" in imageset else {}
        return imageset | changes | listed

    return document | {"imageset": [fixed(each) for each in document["imageset"]]}


def moved_detector(detector: Json, motions: Floats, whole: Floats) -> Json:
    """Moves each panel by its 4 x 4 motion.

    A group follows its panels where they move as one, and otherwise has the motion `whole`.
    """
    panels = list(detector["panels"])

    def members(node: Json) -> list[int]:
        if "panel" in node:
            return [node["panel"]]
        return [panel for child in node.get("children", ()) for panel in members(child)]

    def moved(node: Json, old_parent: Floats, new_parent: Floats) -> Json:
        own = motions[members(node)]
        frame = panels[node["panel"]] if "panel" in node else node
        old = old_parent @ frame_matrix(CoordinateFrame.model_validate(frame))
        new = (own[0] if len(own) and (own == own[0]).all() else whole) @ old
        fast, slow, _, origin = np.linalg.solve(new_parent, new)[:3].T.tolist()
        frame = frame | {"fast_axis": fast, "slow_axis": slow, "origin": origin}
        if "panel" in node:
            panels[node["panel"]] = frame
            return node
        return frame | {"children": [moved(each, old, new) for each in node.get("children", ())]}

    if detector.get("hierarchy") is None:
        for panel in range(len(panels)):
            moved({"panel": panel}, np.eye(4), np.eye(4))
        return detector | {"panels": panels}
    return detector | {
        "hierarchy": moved(detector["hierarchy"], np.eye(4), np.eye(4)),
        "panels": panels,
    }


def shifted_detector(detector: Json, shift_mm: Floats) -> Json:
    def shifted(frame: Json) -> Json:
        return frame | {"origin": (frame["origin"] + shift_mm).tolist()}

    if detector.get("hierarchy") is None:
        return detector | {"panels": [shifted(panel) for panel in detector["panels"]]}
    return detector | {"hierarchy": shifted(detector["hierarchy"])}


def joined(documents: Sequence[Json]) -> Json:
    """All their experiments in one. An identifier that an earlier one has gets a number."""
    whole: Json = {"__id__": "ExperimentList", "experiment": []}
    taken: set[str] = set()
    for number, document in enumerate(documents, 1):
        lists = {k: v for k, v in document.items() if k != "experiment" and isinstance(v, list)}
        firsts = {name: len(whole.setdefault(name, [])) for name in lists}
        for entry in document["experiment"]:
            moved = {k: entry[k] + n for k, n in firsts.items() if isinstance(entry.get(k), int)}
            if (identifier := str(entry.get("identifier") or "")) and identifier in taken:
                moved["identifier"] = identifier = f"{identifier}-{number}"
            taken.add(identifier)
            whole["experiment"].append(entry | moved)
        for name, models in lists.items():
            whole[name] += models
    return whole
