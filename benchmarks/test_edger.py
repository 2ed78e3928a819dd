"""edgeR's quasi-likelihood test beside the R package and its Python ports."""

import pytest

import fastexpr as fx
from benchmarks import peers
from benchmarks.cohorts import COMPARISON, R_JOBS, SHAPES, assert_same_test, cohort

pytestmark = pytest.mark.filterwarnings("ignore")

GOALS = {"small": 3, "medium": 10, "cohort": 15, "wide": 15}


def edgepython(counts, design):
    import edgepython as ep

    y = ep.make_dgelist(counts=counts)
    y = ep.calc_norm_factors(ep.make_dgelist(counts=counts[ep.filter_by_expr(y, design=design)]))
    test = ep.glm_ql_ftest(ep.glm_ql_fit(y, design), coef=1)
    return ep.top_tags(test, n=len(counts), sort_by="none")["table"]


def pyedger(counts, design):
    import pyedger as pe

    y = pe.calcNormFactors(pe.DGEList(counts[pe.filterByExpr(counts, design).to_numpy()]))
    return pe.topTags(pe.glmQLFTest(pe.glmQLFit(y, design), coef=1), len(counts), sort_by="none")


@pytest.mark.parametrize("shape", SHAPES)
def test_edger(race, toy, shape):
    counts, samples, formula = cohort(*SHAPES[shape], toy)
    ours = race.ours(lambda: fx.de.edger(fx.Dataset(counts, samples), formula).test(COMPARISON))
    design = fx.design.make_design(samples, formula).matrix
    # Each port takes a minute to compile, and pyedger falls further behind as samples are added.
    for port in [] if toy else [edgepython, pyedger] if shape == "small" else [edgepython]:
        if peers.installed(port.__name__):
            theirs = race.peer(port.__name__, lambda port=port: port(counts, design))
            assert_same_test(ours, theirs, 0.05)
    package, setup, job = R_JOBS["edger"]
    if not race.can_do_without(setup):
        job = job.format(formula=formula, term="grouptreated")
        assert_same_test(ours, race.r_peer(package, job, setup, values=counts, samples=samples))
    race.finish(GOALS[shape])
