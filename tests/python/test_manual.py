"""Runs the code blocks of the README and docs/, page by page, in a scratch folder with data/.

| Fence            | Test                                                                   |
| python           | Runs; the blocks of a page share their names                           |
| sh               | Runs under `bash -e`, with the command on the PATH                     |
| toml             | Is saved as job.toml. A whole job is simulated; tables alone are       |
|                  | completed from PLAIN_JOB and checked                                   |
| cpp, cmake       | Must be an excerpt of examples/cpp, which scripts/test-install builds  |
| text             | Is not code: output, or a formula                                      |

A block that cannot run in a test says why on its fence: ```sh untested="needs Slurm"

A tutorial starts in an empty folder, and must make there each picture that it shows. A page that
runs a program of DIALS gets them at the end of its PATH.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import gemmi
import pytest
from markdown_it import MarkdownIt

from commands import run
from conftest import DIALS
from exabragg._formats.refl import ReflectionTable
from exabragg._job.base import Table
from exabragg._job.tables import Tables
from exabragg._refine.settings import Settings

ROOT = Path(__file__).resolve().parents[2]
TUTORIALS = ROOT / "docs" / "tutorials"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r'(?P<language>python|sh|toml|cpp|cmake|text)(?P<untested> untested="[^"]+")?')
PLAIN_JOB = {
    "beam": "{energy_eV = 7120, photons = 1e12, spot_size_um = 2}",
    "detector": '{name = "square", size = 64, pixel_size_mm = 0.2, distance_mm = 100}',
    "crystal": "{domain_size_A = 300, illuminated_volume_um3 = 8}",
    "structure_factors": '{model = "data/1hpv.pdb", d_min_A = 6}',
}


@dataclass
class Block:
    line: int
    info: str
    code: str


def blocks_of(page):
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    return [
        Block(token.map[0] + 1, token.info, token.content)
        for token in tokens
        if token.type in ("fence", "code_block")
    ]


def targets_of(page, kinds=("href", "src")):
    """The files and addresses that a page links to or shows."""
    tokens = MarkdownIt("commonmark").parse(page.read_text(encoding="utf-8"))
    children = [child for token in tokens for child in token.children or ()]
    targets = filter(None, (child.attrGet(kind) for child in children for kind in kinds))
    return [target.partition("#")[0] for target in targets]


def readings():
    """Each page up to where it needs PyTorch, and such a page again in full."""
    for page in PAGES:
        blocks = blocks_of(page)
        with_torch = [at for at, block in enumerate(blocks) if "import torch" in block.code]
        yield pytest.param(page, blocks[: min(with_torch, default=None)], id=page.name)
        if with_torch:
            yield pytest.param(page, blocks, id=f"{page.name}-torch", marks=pytest.mark.torch)


def run_job(text):
    missing = [name for name in PLAIN_JOB if name not in tomllib.loads(text)]
    if {"beam", "detector"}.isdisjoint(missing):
        Path("job.toml").write_text(text, encoding="utf-8")
        return run("simulate", "job.toml", "-o", "block.h5", "--overwrite")
    added = "".join(f"{name} = {PLAIN_JOB[name]}\n" for name in missing)
    Path("job.toml").write_text(added + text, encoding="utf-8")
    return run("check", "job.toml")


def is_excerpt(code):
    """Whether an example has these words, whatever the spaces between them."""
    sources = [path for path in ROOT.glob("examples/cpp/*") if path.is_file()]
    return any("".join(code.split()) in "".join(path.read_text().split()) for path in sources)


def run_shell(code):
    return subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=False).returncode


@pytest.fixture
def scratch_folder(page, blocks, request, tmp_path, monkeypatch):
    if page.parent != TUTORIALS:
        shutil.copytree(ROOT / "data", tmp_path / "data")
        (tmp_path / "python").symlink_to(ROOT / "python")
        (tmp_path / ".venv").symlink_to(sys.prefix)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    if any(block.info == "sh" and re.search(r"(?m)^dials\.", block.code) for block in blocks):
        request.getfixturevalue("dials")
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{DIALS / 'bin'}")


@pytest.mark.usefixtures("scratch_folder", "mpi_anywhere")
@pytest.mark.parametrize(("page", "blocks"), list(readings()))
def test_the_blocks_of_a_page_run(page, blocks):
    names = {"__name__": "__main__"}
    for block in blocks:
        place = f"{page.name}:{block.line}"
        fence = FENCE.fullmatch(block.info)
        match None if fence["untested"] else fence["language"]:
            case "python":
                exec(compile("\n" * block.line + block.code, page, "exec"), names)
            case "sh":
                assert run_shell(block.code) == 0, place
            case "toml":
                assert run_job(block.code) == 0, place
            case "cpp" | "cmake":
                assert is_excerpt(block.code), f"{place} is not an excerpt of examples/cpp"
    if page.parent == TUTORIALS and blocks == blocks_of(page):
        assert [name for name in targets_of(page, ["src"]) if not Path(name).exists()] == []


def test_the_tutorial_s_lines_for_measured_stills_run(inputs, under_dials, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, target in {
        "indexed.expt": "thermolysin.expt",
        "indexed.refl": "thermolysin.refl",
        "model.pdb": "4tnl.pdb",
    }.items():
        shutil.copy(inputs / "measured" / target, name)
    Path("images").symlink_to(inputs / "measured")
    reading, refining = (
        block.code for block in blocks_of(TUTORIALS / "stills.md") if "measured" in block.info
    )
    under_dials("from exabragg._cli import main; sys.exit(main())", *shlex.split(reading)[1:])
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    assert run_shell(refining) == 0
    assert Path("measured/shots.csv").read_text().count(",converged,") == 4
    indexed = len(ReflectionTable("refl", Path("indexed.refl")))
    assert gemmi.read_mtz_file("measured.mtz").nreflections > indexed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_has_a_known_fence(page):
    for block in blocks_of(page):
        assert FENCE.fullmatch(block.info), f"line {block.line}: see {__file__} for the fences"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    for target in targets_of(page):
        assert "://" in target or (page.parent / target).exists(), target


def test_the_readme_links_to_every_page():
    linked = {ROOT / target for target in targets_of(ROOT / "README.md")}
    assert [page.name for page in PAGES[1:] if page not in linked] == []


def keys_of(kind):
    """The keys of the tables within a type, at any depth."""
    if isinstance(kind, type) and issubclass(kind, Table):
        for name, field in kind.model_fields.items():
            yield name
            yield from keys_of(field.annotation)
    for part in get_args(kind):
        yield from keys_of(part)


@pytest.mark.parametrize("file", [Tables, Settings], ids=["job", "settings"])
def test_the_manual_names_every_key(file):
    text = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
    code = " ".join(re.findall(r"(?s)```.*?```|`.*?`", text))
    keys = set(keys_of(file))
    assert "d_min_A" in keys
    assert keys - set(re.findall(r"\w+", code)) == set()
