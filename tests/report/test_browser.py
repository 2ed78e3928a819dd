import numpy as np
import pandas as pd
import pytest

import fastexpr as fx

NAMES = ["<script>", "</script><script>alert(1)</script>", "<img src=x onerror=alert(1)>"]
NAMES += [r"$\frac{a$", "{{ 7 * 7 }}", "<!--", "试样&amp;", "long" * 100]
COLUMN = "<b>$x_$"


@pytest.fixture(scope="module")
def reports(browser, tmp_path_factory):
    """Both reports on a study in which every kind of name is awkward, and its results."""
    simulated = fx.simulate.counts(600, 30, log2fc=2)
    counts = simulated.to_frame().astype(np.int64)
    counts.columns = [*NAMES, *counts.columns[len(NAMES) :]]
    counts.index = [f"<i>${number}^$" for number in range(600)]
    counts[NAMES[0]] //= 50
    counts[NAMES[3]] //= 20
    counts[NAMES[1]] = 0
    labels = simulated.samples["group"].map({"control": "<u>", "treated": "$$"}).to_numpy()
    data = fx.Dataset(counts, pd.DataFrame({COLUMN: labels}, counts.columns))
    folder, result = tmp_path_factory.mktemp("reports"), fx.qc.check(data, COLUMN)
    fx.report.qc(result, folder / "qc.html", title="</title><script>alert(1)</script>")
    table = fx.stats.t_test(result.values, (COLUMN, "$$", "<u>"))
    fx.report.de(table, folder / "de.html", qc=result, notes=NAMES)
    return folder, result, table


@pytest.fixture
def visit(browser, reports):
    """Opens a report. Afterwards, it must have asked for nothing and raised nothing."""
    page, events = browser.new_page(offline=True), []
    page.on("request", lambda request: events.append(request.url))
    for kind in ("dialog", "pageerror", "console"):
        page.on(kind, lambda event: events.append(str(event)))

    def go(name):
        page.goto((reports[0] / name).as_uri())
        return page

    yield go
    assert [event for event in events if not event.startswith("data:")] == [page.url]
    page.close()


def first_cells(table):
    return table.locator("tbody td:first-child").all_text_contents()


@pytest.mark.parametrize("name", ["qc.html", "de.html"])
def test_names_stay_text_and_every_picture_loads(visit, name):
    page = visit(name)
    assert "'<script>' has" in page.locator("#findings").inner_text()
    assert page.locator("script:not([type])").count() == 1
    assert page.locator("b, i, u, img:not(figure > img)").count() == 0
    widths = page.locator("img").evaluate_all("all => all.map(image => image.naturalWidth)")
    assert len(widths) >= 5
    assert min(widths) > 0
    samples = page.locator(".table", has=page.get_by_role("heading", name="Samples"))
    shown = first_cells(samples)
    samples.get_by_role("button", name="Next").click()
    assert set(NAMES) <= set(shown + first_cells(samples))


def test_the_table_sorts_by_value_with_missing_values_last(visit, reports):
    table, samples = visit("qc.html").locator(".table").first, reports[1].samples
    assert first_cells(table) == samples.sort_values("rank").index[:25].tolist()
    for column in ("depth", "distance", "score"):
        for ascending in (True, False):
            table.get_by_role("button", name=column).click()
            expected = samples[column].sort_values(ascending=ascending).head(25)
            assert samples[column][first_cells(table)].tolist() == expected.tolist()


def test_a_long_name_leaves_room_for_the_numbers(visit):
    table = visit("qc.html").locator(".table").first
    table.get_by_role("searchbox").fill("longlong")
    assert table.get_by_title(NAMES[-1]).bounding_box()["width"] < 400


def test_the_table_filters_and_shows_the_numbers(visit, reports):
    table, results = visit("de.html").locator(".table").first, reports[2]
    gene = results["p_value"].idxmin()
    assert first_cells(table)[0] == gene
    table.get_by_role("searchbox").fill(gene.upper())
    headings, cells = (table.locator(tag).all_text_contents() for tag in ("th", "td"))
    row = dict(zip(headings, cells, strict=True))
    assert row["gene"] == gene
    assert float(row["effect"]) == pytest.approx(results["effect"][gene], rel=0.01)
    assert float(row["p_value"]) == pytest.approx(results["p_value"][gene], rel=0.05, abs=0)
    table.get_by_role("searchbox").fill("absent")
    assert table.get_by_role("status").inner_text() == "No row matches"
