"""How Sphinx makes a site of the manual. scripts/build-site runs it.

The source folder is the repository's root, so that a page's links are the same in the site as in
the repository. What only Sphinx understands is added to the pages here, as they are read.
"""

from importlib import metadata

from sphinx.application import Sphinx

# Each page must be here, by its path in docs/.
NAVIGATION = {
    "Starting": ["install", "job-file", "python", "../data/README"],
    "Tutorials": [
        "tutorials/sweep",
        "tutorials/sulfur",
        "tutorials/training",
        "tutorials/stills",
        "tutorials/twin",
    ],
    "The experiment": [
        "beams",
        "detectors",
        "crystals",
        "samples",
        "amplitudes",
        "backgrounds",
        "noise",
        "whitelists",
    ],
    "Data sets": ["series", "batch", "output", "truth"],
    "Measured data": ["refinement", "refinement-method", "twin", "fitting"],
    "What is computed": ["model", "continuous", "performance"],
    "Reference": ["api", "cpp", "simtbx", "architecture", "../CHANGELOG"],
}
API = """
```{eval-rst}
.. automodule:: exabragg
   :members:
   :undoc-members:
   :inherited-members: BaseException
```

## The simtbx layer

```{eval-rst}
.. autoclass:: exabragg.exascale.nanoBragg
.. autoclass:: exabragg.exascale.diffBragg
.. autoclass:: exabragg.exascale.sim_data.SimData
   :members:
.. autoclass:: exabragg.exascale.nanoBragg_beam.NBbeam
.. autoclass:: exabragg.exascale.nanoBragg_crystal.NBcrystal
   :members:
.. autofunction:: exabragg.exascale.forward_models.diffBragg_forward
```
"""
# The reference of the C++ interface, by paths in simtbx/.
_PARTS = "beam spectrum crystal detector background beamstop scan noise structure shot resolver"
_SERIES = "variable variation series labels warnings"
HEADERS = [
    *(f"model/experiment/{name}.hpp" for name in f"{_PARTS} {_SERIES}".split()),
    *("model/structure_factors.hpp", "model/shot.hpp", "simulator.hpp", "result.hpp", "views.hpp"),
]
HEADER = """
### `{0}`

```{{literalinclude}} ../simtbx/{0}
:language: cpp
```
"""

project = "exabragg"
release = metadata.version("exabragg")
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "data/README.md", "docs/**.md"]
exclude_patterns = [".*", "build", "python"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_enable_extensions = ["html_image"]
myst_heading_anchors = 4

default_role = "py:obj"
add_module_names = False
autodoc_typehints = "none"  # Sphinx would spell out each ArrayLike, over two lines.
autodoc_preserve_defaults = True
napoleon_use_ivar = True

html_theme = "furo"
html_title = f"exabragg {release}"
html_copy_source = False
html_show_copyright = False


def add_directives(app: Sphinx, page: str, text: list[str]) -> None:
    if page == "docs/api":
        text[0] += API
    elif page == "docs/cpp":
        text[0] += "".join(map(HEADER.format, HEADERS))
    elif page == root_doc:
        for caption, pages in NAVIGATION.items():
            entries = "\n".join(f"docs/{each}" for each in pages)
            text[0] += f"\n```{{toctree}}\n:caption: {caption}\n:hidden:\n{entries}\n```\n"


def escape_bars(app: Sphinx, kind: str, name: str, _: object, __: object, lines: list[str]) -> None:
    """In a docstring |F| is a modulus, which Sphinx would take for a substitution."""
    lines[:] = [line.replace("|F|", r"\|F\|") for line in lines]


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_directives)
    app.connect("autodoc-process-docstring", escape_bars)
