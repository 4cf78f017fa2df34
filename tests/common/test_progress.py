import io
import logging
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from glioma_common.progress import progress, working_on


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def screen(self):
        """Return the lines that a user is left with."""
        lines, row, column = {}, 0, 0
        for sign in re.findall(r"\x1b\[A|.", self.getvalue(), re.DOTALL):
            if sign in ("\r", "\n", "\x1b[A"):
                row, column = row + {"\r": 0, "\n": 1}.get(sign, -1), 0
            else:
                lines.setdefault(row, {})[column] = sign
                column += 1
        return [text for line in lines.values() if (text := "".join(line.values()).strip())]


def log_two_cases():
    with working_on("Writing"):
        for name in progress(["a", "b"], "Segmenting"):
            logging.getLogger("glioma_common").warning("%s is done.", name)


def console(stream, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(stream)])
    return stream


def test_log_lines_pass_above_the_bars_which_leave_no_trace(monkeypatch):
    terminal = console(Terminal(), monkeypatch)
    log_two_cases()
    assert "Writing [00:0" in terminal.getvalue() and "1 of 2 cases" in terminal.getvalue()
    assert terminal.screen() == ["a is done.", "b is done."]


@pytest.mark.parametrize("where", ["file", "background", "second rank"])
def test_there_is_no_bar_where_no_one_watches(where, monkeypatch):
    stream = console(io.StringIO() if where == "file" else Terminal(), monkeypatch)
    monkeypatch.setenv("RANK", "1" if where == "second rank" else "0")
    if where == "background":
        with ThreadPoolExecutor() as pool:
            pool.submit(log_two_cases).result()
    else:
        log_two_cases()
    assert stream.getvalue() == "a is done.\nb is done.\n"
