"""A header's names, units and order are followed or refused, in every kind of table."""

import itertools

import numpy as np
import pytest

from exabragg import Background, InputError, InputWarning, Sites, Spectrum, StructureFactors

HC = 12398.419843
ENERGIES, WEIGHTS = np.array([7117.0, 7118, 7119]), np.array([25999.0, 27290, 21000])
STOL, F = np.array([0.1, 0.2, 0.4]), np.array([6.0, 8, 3])
HKL = np.array([(1, 2, 3), (-1, -2, -3), (2, 0, 5)])
F1, F2 = np.array([0.2, 0.3, 0.4]), np.array([2.1, 1.9, 1.8])


@pytest.fixture
def table(tmp_path):
    def table(header, *columns, separator=" "):
        rows = (separator.join(map(repr, row)) for row in np.column_stack(columns).tolist())
        (tmp_path / "table.txt").write_text("\n".join([header, *rows, ""]))
        return tmp_path / "table.txt"

    return table


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("h k l I (counts)", F**2),
        ("# h k l I\n# merged on Tuesday", F**2),
        ("# Columns: h, k, l, intensity", F**2),
        ("h k l F_squared", F**2),
        ("H K L |F|²", F**2),
        ("h k l Fobs^2", F**2),
        ("h k l F squared", F**2),
        ('"index_h","index_k","index_l","F_squared_meas"', F**2),
        ("a b c Imean", F**2),
        ("h k l F (electrons)", F),
        ("h k l sqrt(I)", F),
        ("h k l F sigF", F),
        ("I measured these today", F),
        ("Intensities of run 12 became these\nh k l F", F),
    ],
)
def test_intensities_are_not_taken_for_amplitudes(table, header, values):
    path = table(header, HKL, values)
    np.testing.assert_allclose(StructureFactors.from_file(path).at(HKL), F)


@pytest.mark.parametrize("separator", [" ", "\t", ",", ";", "   "])
def test_columns_in_any_order(table, separator):
    def shuffled(**columns):
        for names in list(itertools.permutations(columns))[::5]:
            yield table(separator.join(names), *map(columns.get, names), separator=separator)

    for path in shuffled(h=HKL[:, 0], k=HKL[:, 1], l=HKL[:, 2], I=F**2):
        np.testing.assert_allclose(StructureFactors.from_file(path).at(HKL), F)
    for path in shuffled(sigma=F, flux=WEIGHTS, **{"photon energy (keV)": ENERGIES / 1000}):
        found = Spectrum.from_file(path)
        np.testing.assert_allclose([found.energies_eV, found.weights], [ENERGIES, WEIGHTS])


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("weight,energy_eV", (WEIGHTS, ENERGIES)),
        ("counts eV", (WEIGHTS, ENERGIES)),
        ("y\tEnergy", (WEIGHTS, ENERGIES)),
        ("E_keV I", (ENERGIES / 1000, WEIGHTS)),
        ("# Energy in keV, relative intensity", (ENERGIES / 1000, WEIGHTS)),
        ("Energy / keV Flux / a.u.", (ENERGIES / 1000, WEIGHTS)),
        ("energy flux\n(keV) (ph/s)", (ENERGIES / 1000, WEIGHTS)),
        ("flux energy\ncounts keV", (WEIGHTS, ENERGIES / 1000)),
        ("wavelength [Å] weight", (HC / ENERGIES, WEIGHTS)),
        ("lambda_nm weight", (HC / ENERGIES / 10, WEIGHTS)),
        ("pixel wavelength(A) energy(eV) counts error", (F, F, ENERGIES, WEIGHTS, F)),
        ("Intensity versus energy", (ENERGIES, WEIGHTS)),
        ("Run 12", (ENERGIES, WEIGHTS)),
        ("Measured spectrum", (ENERGIES, WEIGHTS)),
    ],
)
def test_spectra(table, header, columns):
    found = Spectrum.from_file(table(header, *columns))
    np.testing.assert_allclose([found.energies_eV, found.weights], [ENERGIES, WEIGHTS])


def test_spectra_under_any_names_are_counted_without_the_energy(table):
    path = table("first second energy error", F, WEIGHTS, ENERGIES, F)
    assert Spectrum.from_file(path, column=2).weights.tolist() == WEIGHTS.tolist()
    with pytest.raises(InputError, match="'error', which is no spectrum"):
        Spectrum.from_file(path, column=3)
    assert Spectrum.from_file(table("energy 1 2", ENERGIES, F, F1), column=2).weights[0] == F1[0]


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("energy f'' f'", (ENERGIES, F2, F1)),
        ("energy f\" f'", (ENERGIES, F2, F1)),
        ('"E","f""","f\'"', (ENERGIES, F2, F1)),
        ("E (keV) f″ f′", (ENERGIES / 1000, F2, F1)),
        ("fdp fp eV", (F2, F1, ENERGIES)),
        ("E f2 f1", (ENERGIES, F2, F1)),
        ("energy f double prime f prime", (ENERGIES, F2, F1)),
        ("lambda(A) f_prime f_double_prime mu", (HC / ENERGIES, F1, F2, F)),
    ],
)
def test_corrections(table, header, columns):
    found = Sites.from_file(table(header, *columns), selection="[Fe]")
    np.testing.assert_allclose(
        [found.energies_eV, found.f_prime, found.f_double_prime], [ENERGIES, F1, F2]
    )


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("# q(1/A) F", (4 * np.pi * STOL, F)),
        ("Q [Å⁻¹]  I(Q)", (4 * np.pi * STOL, F**2)),
        ("q (nm^-1) intensity error", (40 * np.pi * STOL, F**2, F)),
        ("F sin(theta)/lambda", (F, STOL)),
        ("sin θ / λ (1/nm) F", (10 * STOL, F)),
        ("stol^2 F", (STOL**2, F)),
        ("1/d F^2", (2 * STOL, F**2)),
        ("resolution (A), amplitude", (0.5 / STOL[::-1], F[::-1])),
    ],
)
def test_backgrounds(table, header, columns):
    found = Background.from_file(table(header, *columns), molecules=1)
    np.testing.assert_allclose([found.stol_per_A, found.amplitudes], [STOL, F])


def background(path):
    return Background.from_file(path, molecules=1)


@pytest.mark.parametrize(
    ("read", "header", "columns", "message"),
    [
        (background, "q F", (STOL, F), r"'q' needs its unit: write \(1/Å\) or \(1/nm\)"),
        (background, "2theta F", (STOL, F), "no column for stol"),
        (background, "s (1/A) F", (STOL, F), "no column for stol"),
        (background, "d (A) F", (STOL - 0.1, F), "line 2.*no finite stol"),
        (background, "F stol I", (STOL, F), "names 3 columns, and the rows have 2"),
        (Spectrum.from_file, "wavelength weight", (ENERGIES, F), "needs its unit"),
        (Spectrum.from_file, "energy (MeV) weight", (ENERGIES, F), "needs its unit"),
        (Spectrum.from_file, "pixel counts", (ENERGIES, F), "no column for eV"),
        (StructureFactors.from_file, "h k l phase", (HKL, F), "no column for F"),
        (StructureFactors.from_file, "h k l I/sigI", (HKL, F), "no column for F"),
        (StructureFactors.from_file, "h k l I sigI", (HKL, F), "names 5 columns"),
    ],
)
def test_what_cannot_be_followed_is_refused(table, read, header, columns, message):
    with pytest.raises(InputError, match=f"table.txt.*{message}"):
        read(table(header, *columns))


@pytest.mark.parametrize(
    ("read", "title", "columns"),
    [
        (StructureFactors.from_file, "# Merged intensities of lysozyme, from 2024", (HKL, F)),
        (background, "# Water, against q from a SAXS beamline", (STOL, F)),
        (Spectrum.from_file, "Measured energy", (ENERGIES, F)),
    ],
)
def test_a_title_that_casts_doubt_gets_a_warning(table, read, title, columns):
    with pytest.warns(InputWarning, match="title"):
        read(table(title, *columns))
