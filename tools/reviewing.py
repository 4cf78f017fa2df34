"""Running ``glioma-bundles review``, and using its page as a person would. For the tests and the benchmark."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from selenium.webdriver import Keys

from browser import ChromiumTab, FirefoxTab

Point = tuple[float, float]
_IS_SHOWN = """new Promise((resolve) => requestAnimationFrame(() => setTimeout(() => resolve(
  document.getElementById("trouble").textContent !== "Loading…" && !document.querySelector("[aria-busy=true]")))))"""
_MODIFIERS = (Keys.SHIFT, Keys.CONTROL)


def wait_for(condition: Callable[[], Any], seconds: float = 90) -> Any:
    end = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > end:
            raise TimeoutError(f"Line {condition.__code__.co_firstlineno} of {condition.__code__.co_filename}")
        time.sleep(0.15)
    return value


class Server:
    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, 0
        self.start()

    def start(self) -> None:
        """Start it, on the port that it had before if it had one."""
        program = [sys.executable, "-c", "from glioma_common.commands.cli import main; main()"]
        options = ["--port", str(self.port), "--open_browser", "false"]
        self.process = subprocess.Popen([*program, "review", self.folder, *options], stdout=subprocess.PIPE, text=True)
        printed = self.process.stdout and re.search(r"http://[\d.]+:(\d+)/\S+", self.process.stdout.readline())
        if not printed:
            raise RuntimeError("The server did not start.")
        self.address, self.port = printed[0], int(printed[1])

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()


class ReviewPage:
    def __init__(self, tab: ChromiumTab | FirefoxTab) -> None:
        self.tab = tab

    def open(self, url: str, reviewer: str = "") -> "ReviewPage":
        self.tab.go(url)
        wait_for(lambda: self.text("#name"))
        if reviewer and self.text("#reader") != reviewer:
            self.sign(reviewer)
        return self.shown()

    def sign(self, name: str, blind: bool = False) -> None:
        if not self.get("#reader-dialog", "open"):
            self.click("#reader")
        if self.get("#reader-blind", "checked") != blind:
            self.click("#reader-blind")
            self.click("#reader-name")
        self.press(Keys.CONTROL + "a", *name, Keys.ENTER)

    def shown(self) -> "ReviewPage":
        """Wait until the case's images are drawn, or the page has said why not."""
        wait_for(lambda: self.tab.evaluate(_IS_SHOWN))
        return self

    def saved(self) -> None:
        """Wait until the page says that everything is on the disk, and that the tables have followed."""
        wait_for(lambda: self.text("#saving") == "Everything is saved.")

    def get(self, selector: str, name: str) -> Any:
        return self.tab.evaluate(f"document.querySelector({json.dumps(selector)})?.{name}")

    def text(self, selector: str) -> str:
        return self.get(selector, "textContent") or ""

    def texts(self, selector: str) -> list[str]:
        return self.tab.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map((e) => e.textContent)")

    def press(self, *keys: str) -> "ReviewPage":
        """Press each in turn. Keys that follow Shift or Control in one text are pressed with it."""
        actions = []
        for text in keys:
            for chord in [text] if text.startswith(_MODIFIERS) else text:
                actions += [{"type": "keyDown", "value": key} for key in chord]
                actions += [{"type": "keyUp", "value": key} for key in reversed(chord)]
        self.tab.perform([{"type": "key", "id": "keyboard", "actions": actions}])
        return self

    def middle(self, selector: str) -> Point:
        box = self.get(selector, "getBoundingClientRect().toJSON()")
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def click(self, target: str | Point, times: int = 1, pause_ms: int = 0) -> "ReviewPage":
        point = self.middle(target) if isinstance(target, str) else target
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        once: list[dict[str, Any]] = [down, up, {"type": "pause", "duration": pause_ms}]
        return self._point([_move(point), *once * times])

    def drag(self, start: Point, *points: Point, button: int = 0) -> "ReviewPage":
        down, up = ({"type": kind, "button": button} for kind in ("pointerDown", "pointerUp"))
        return self._point([_move(start), down, *map(_move, points), up])

    def hold(self, point: Point) -> "ReviewPage":
        """Press the mouse's button there, or move there with it pressed."""
        return self._point([_move(point), {"type": "pointerDown", "button": 0}])

    def release(self) -> "ReviewPage":
        return self._point([{"type": "pointerUp", "button": 0}])

    def scroll(self, point: Point, *pixels: int) -> "ReviewPage":
        turns = [{"type": "scroll", "x": int(point[0]), "y": int(point[1]), "deltaX": 0, "deltaY": y} for y in pixels]
        self.tab.perform([{"type": "wheel", "id": "wheel", "actions": turns}])
        return self

    def voxel(self) -> tuple[int, ...]:
        """Return the index, in the mask's file, of the voxel under the crosshair."""
        return tuple(int(number) - 1 for number in re.findall(r"\d+", self.text("#position")))

    def _point(self, actions: list[dict[str, Any]]) -> "ReviewPage":
        self.tab.perform([{"type": "pointer", "id": "mouse", "actions": actions}])
        return self


def _move(point: Point) -> dict[str, Any]:
    return {"type": "pointerMove", "x": round(point[0]), "y": round(point[1]), "duration": 0}
