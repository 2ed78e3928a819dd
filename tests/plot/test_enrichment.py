import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import fastexpr as fx

RANKING = pd.Series(np.linspace(3, -3, 200), [f"g{i}" for i in range(200)])
SETS = {"$top_$": RANKING.index[:40:3], "bottom": RANKING.index[-50::3], "even": RANKING.index[::9]}


@pytest.mark.parametrize("name", SETS)
def test_the_curve_reaches_the_enrichment_score(name):
    ax = fx.plot.running_score(RANKING, SETS, name, ax=Figure().add_subplot())
    curve, row = ax.lines[1].get_ydata(), fx.enrich.gsea(RANKING, SETS).loc[name]
    assert np.abs(curve).max() == pytest.approx(abs(row["es"]))
    assert f"{row['leading_edge'].count(';') + 1} of {row['size']} genes" in ax.texts[0].get_text()
    ax.figure.draw_without_rendering()


def test_dots_show_the_most_significant_sets():
    table = fx.enrich.gsea(RANKING, SETS)
    ax = fx.plot.enrichment_dots(table, 2, ax=Figure().add_subplot())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["bottom", r"\$top_\$"]
    assert ax.collections[1].get_offsets()[:, 0].tolist() == sorted(table["nes"].head(2))
    ax.figure.draw_without_rendering()
    with pytest.raises(fx.InputError, match="Give the table of"):
        fx.plot.enrichment_dots(RANKING.to_frame("stat"))
