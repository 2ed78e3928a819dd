"""The accuracy on real mixtures, and that the manual reports it."""

from functools import cache
from pathlib import Path

import pytest

import fastexpr as fx
from fastexpr.deconvolution import nnls, ols, qp, signature, svr
from tests.deconvolution.studies import STUDIES, rmse
from tests.support import data_path

pytestmark = pytest.mark.filterwarnings("ignore::fastexpr.FastexprWarning")
MANUAL = Path(__file__).parents[2] / "docs/deconvolution.md"


@cache
def load(name):
    return STUDIES[name]()


def errors(study, types, methods):
    return [rmse(method(study.mixtures, types).fractions, study.truth) for method in methods]


def assert_in_manual(start, figures):
    row = f"| {start} | {' | '.join(f'{figure:.3f}' for figure in figures)} |"
    assert row in MANUAL.read_text(encoding="utf-8").splitlines()


def test_every_method_recovers_the_rat_tissues():
    study = load("rat_tissues")
    assert max(errors(study, signature(study.reference, "cell_type"), [svr, nnls, qp, ols])) < 0.055


@pytest.mark.parametrize("name", STUDIES)
def test_the_table_of_studies(name):
    study = load(name)
    equal = rmse(1 / study.truth.shape[1], study.truth)
    kinds = {"own": signature(study.reference, "cell_type"), "published": study.published}
    for kind, types in kinds.items():
        if types is not None:
            figures = errors(study, types, [svr, nnls, qp, ols])
            assert_in_manual(f"`{name}` | {kind} | {len(types):,}", [*figures, equal])


@pytest.mark.parametrize("share", [0, 0.005, 0.01, 0.02, 0.05])
def test_the_table_of_skipped_genes(share):
    study = load("rat_tissues")
    types = signature(study.reference, "cell_type", skip_top=share)
    assert_in_manual(share, errors(study, types, [svr, nnls, qp]))


def test_real_single_cells_give_the_textbook_markers():
    path = data_path("formats/h5ad_pbmc68k/10x_pbmc68k_reduced.h5ad")
    with pytest.raises(fx.InputError, match="negative values"):
        signature(fx.read(path), "bulk_labels")
    highest = signature(fx.read(path, layer="raw"), "bulk_labels", log1p=True, skip_top=0)
    assert highest.idxmax(axis=1)[["CD79A", "GNLY"]].tolist() == ["CD19+ B", "CD56+ NK"]
