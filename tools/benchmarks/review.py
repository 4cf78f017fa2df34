"""How quickly the review page answers in a large study, served and from disk, in Chromium."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from glioma_common.results.store import ResultStore
from selenium.webdriver import Keys

from benchmarks.measure import COMMAND, run_python
from benchmarks.study import copy_patient
from browser import ChromiumTab, chromium
from reviewing import ReviewPage, Server, wait_for

COUNT = 2000
LOOKING_SECONDS = 2  # at each case, before going on
# The page's own clock times each step, from the input to the frame that shows its result.
_AFTER = """void (window.timed = new Promise((resolve) => addEventListener("%s", ({ timeStamp }) => {
  const check = () => (%s ? setTimeout(() => resolve(performance.now() - timeStamp)) : requestAnimationFrame(check));
  requestAnimationFrame(check);
}, { once: true })))"""
_DRAWN = "document.querySelector('canvas')"
_SAVED = "!document.getElementById('saving').textContent.startsWith('Saving')"


def large_review(cases: Path) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as temporary:
        store = ResultStore(Path(temporary) / "study")
        run_python(*COMMAND, "segment", cases, store.path)
        originals = list(store.records())
        for number in range(COUNT - len(originals)):
            copy_patient(store, [originals[number % len(originals)]], f"copy{number}")
        yield from measure_review(store.path)


def measure_review(folder: Path) -> Iterator[str]:
    start, server = time.perf_counter(), Server(folder)
    try:
        yield f"the server starts on {COUNT} cases in {time.perf_counter() - start:.0f} s"
        with chromium() as browser:
            page = ReviewPage(ChromiumTab(browser))
            yield from _viewing(page, "from disk", (folder / "review.html").as_uri())
            yield from _viewing(page, "served", server.address)
            yield from _correcting(page)
    finally:
        server.kill()


def _viewing(page: ReviewPage, name: str, address: str) -> Iterator[str]:
    page.open(address, "Reader")
    opening = [page.open(address).tab.evaluate("performance.now()") for _ in range(3)]
    yield f"{name}: the page opens, with its first case, in {_figures(opening)}"
    following = [_timed(page, "keydown", _DRAWN, lambda: page.press(Keys.RIGHT)) for _ in range(7)]
    yield f"{name}: the next case shows in {_figures(following)}"
    far = (f"copy{number}" for number in range(1100, 1107))
    jumps = [
        _timed(page.press("/", Keys.CONTROL + "a", each), "keydown", _DRAWN, lambda: page.press(Keys.ENTER))
        for each in far
    ]
    yield f"{name}: a case that was not loaded ahead shows in {_figures(jumps)}"


def _correcting(page: ReviewPage) -> Iterator[str]:
    """From the second edit on, the server is also writing the tables."""
    x, y = page.open(page.tab.evaluate("location.href")).press("b").middle("#panes figure")
    showing, saving = [], []
    for below in range(-140, 140, 40):
        page.hold((x - 60, y + below))
        showing.append(_timed(page, "pointermove", "true", partial(page.hold, (x + 60, y + below))))
        saving.append(_timed(page, "pointerup", _SAVED, page.release))
    yield f"a stroke of the brush shows in {_figures(showing)}"
    yield f"it is saved in {_figures(saving)}"
    following = [_timed(page.press("a"), "keydown", _DRAWN, lambda: page.press(Keys.RIGHT)) for _ in range(7)]
    yield f"while the tables are written, the next case shows in {_figures(following)}"
    start = time.perf_counter()
    wait_for(lambda: page.text("#saving") == "Everything is saved.", seconds=900)
    yield f"the tables have followed after {time.perf_counter() - start:.0f} s"


def _timed(page: ReviewPage, event: str, is_shown: str, act: Callable[[], object]) -> float:
    time.sleep(LOOKING_SECONDS)
    page.tab.evaluate(_AFTER % (event, is_shown))
    act()
    return page.tab.evaluate("window.timed")


def _figures(milliseconds: list[float]) -> str:
    return f"{median(milliseconds):.0f} ms (at most {max(milliseconds):.0f})"
