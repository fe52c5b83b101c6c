"""The element of an atom that has only a name."""

import functools
import re

import gemmi

# A name that starts with one of these and spells an element may be either: CA, HG, NE, CD.
_ORGANIC = "CNOHDSP"


@functools.lru_cache(4096)
def element_from_name(padded: str, residue: str, *, aligned: bool) -> tuple[str, bool]:
    """The element's symbol, and whether it is certain.

    Args:
        padded: The name, with the spaces that the PDB format puts round it.
        residue: The residue's name, or "".
        aligned: Whether the file keeps the format's rule that a symbol ends in the second place.
    """
    name = padded.strip()
    letters = re.sub(r"^\d*([A-Za-z]*).*", r"\1", name)
    one, two = _symbol(letters[:1]), _symbol(letters[:2]) if len(letters) > 1 else None
    known = gemmi.find_tabulated_residue(residue)
    if known and (known.is_standard() or known.is_water() or residue == "MSE"):
        return ("Se" if two == "Se" else one or "X"), True
    if letters.upper() == residue.rstrip("0123456789+-").upper():  # An ion, such as CA of CA.
        return two or one or "X", len(letters) <= 2
    if one is None or two is None:
        return one or two or "X", True
    if letters[:2].istitle():  # Ca or Cl, as small-molecule programs write them.
        return two, True
    if one not in _ORGANIC:
        return two, padded[0] != " " or residue.upper().startswith(two.upper())
    if padded[0] in " 0123456789":
        return one, aligned and two not in ("Cl", "Se")
    if len(name) == 4 and one in "HD":
        return one, True
    return two, aligned and len(name) < 4


def _symbol(letters: str) -> str | None:
    element = gemmi.Element(letters or "X")
    # gemmi takes the first letter of what is no symbol. Beyond californium there are no crystals.
    known = 0 < element.atomic_number <= 98 and element.name.upper() == letters.upper()
    return element.name if known else None
