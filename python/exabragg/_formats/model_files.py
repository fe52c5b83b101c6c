"""Model files: PDB, mmCIF and small-molecule CIF. A file's content shows its format."""

import reprlib
from dataclasses import dataclass

import gemmi

from exabragg._base.values import PathLike, warn
from exabragg._formats.cif import CIF_BLOCK, cif_document, reading, texts
from exabragg._formats.compressed import as_text, content_of
from exabragg._formats.model_pdb import read_pdb
from exabragg._formats.model_small import read_small_molecule
from exabragg._formats.origins import Clues, clues_of
from exabragg._formats.stated_symmetry import Statement, statement_of
from exabragg._formats.tables import existing_file
from exabragg._native._model import InputError


@dataclass(frozen=True)
class ModelFile:
    source: str
    """The key and the file, as messages name them."""
    structure: gemmi.Structure
    """Its first model has atoms."""
    statement: Statement
    clues: Clues
    site_orders: list[int] | None = None
    """Only for a small molecule: the order of each atom's site symmetry, or 0 if not stated."""


def read_model_file(key: str, path: PathLike) -> ModelFile:
    source, file = f"{key}: {path}", existing_file(key, path)
    with reading(source, "a PDB, mmCIF or CIF model"):
        text = as_text(content_of(source, file))
        if "\0" in text:
            raise InputError(
                f"{source} is binary or UTF-16: give a PDB, mmCIF or CIF model as UTF-8 text "
                "here, and reflections as structure_factors.files"
            )
        is_cif = CIF_BLOCK.search(text)
        read = (
            _from_cif(source, text) if is_cif else _with_operators(source, *read_pdb(source, text))
        )
    structure = read.structure
    if not len(structure) or not structure[0].count_atom_sites():
        raise InputError(
            f"{source} has no atoms: give a PDB, mmCIF or CIF model here, and reflections as "
            "structure_factors.files"
        )
    return read


def _with_operators(source: str, structure: gemmi.Structure, statement: Statement) -> ModelFile:
    return ModelFile(source, structure, statement, Clues(statement.triplets))


def _from_cif(source: str, text: str) -> ModelFile:
    document = cif_document(source, text)
    tags = ("_atom_site.Cartn_x", "_atom_site.fract_x", "_atom_site_fract_x")
    blocks = [block for block in document if any(len(block.find_values(tag)) for tag in tags)]
    block = blocks[0] if blocks else document[0]
    if len(blocks) > 1:
        names = reprlib.repr([each.name for each in blocks])
        raise InputError(f"{source} has atoms in {len(blocks)} blocks, {names}: keep one of them")
    if blocks and not len(block.find_values(tags[0])):
        structure, rows, orders = read_small_molecule(source, block)
        statement = statement_of(block, structure.cell)
        clues = clues_of(block, statement.triplets, rows)
        return ModelFile(source, structure, statement, clues, orders)
    structure = gemmi.make_structure_from_block(block)
    listed = len(block.find_values(tags[0]))
    if sum(model.count_atom_sites() for model in structure) < listed:
        raise InputError(
            f"{source}: its {listed} atoms cannot be read: give _atom_site the columns id, "
            "type_symbol, label_atom_id, label_alt_id, label_comp_id, label_asym_id and auth_seq_id"
        )
    for tag, default in (("_atom_site.occupancy", 1), ("_atom_site.B_iso_or_equiv", 20)):
        if lacking := listed - sum(map(bool, texts(block, tag))):
            warn(f"{source}: {lacking} atoms have no {tag}; {default} is used")
    return _with_operators(source, structure, statement_of(block, structure.cell))
