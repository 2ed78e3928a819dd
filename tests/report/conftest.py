import shutil

import pytest

_BROWSERS = ("chromium", "chromium-browser", "google-chrome", "chrome")
_OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, _BROWSERS)), None)
    if path is None:
        pytest.skip("needs Chromium or Chrome on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield (running := playwright.chromium.launch(executable_path=path, args=_OFFLINE))
        running.close()
