"""A key or a click that was meant for something else gives no verdict."""

import pytest
from selenium.webdriver import Keys

from .steps import COMMENT_BOX, MAIN, at, marks, near


def test_a_letter_typed_in_a_menu_is_no_verdict(page, on_disk):
    page.open((on_disk / "review.html").as_uri(), "Ann").press("/", Keys.TAB, "r")
    assert (page.get("#filter", "value"), marks(page)) == ("reject", {})


def test_the_mouse_does_not_turn_a_comment_into_shortcuts(page, address):
    middle = page.open(at(address, "a"), "Ann").middle(MAIN)
    page.press("r", "t", "too l").drag(middle, near(middle, 30, 20)).press("arge ")
    page.click("#sequences button").press("at ").click("#level").shown().press("a corner")
    assert (page.get(COMMENT_BOX, "value"), marks(page)) == ("too large at a corner", {"a": "rejected"})


def test_a_double_click_accepts_and_space_does_not_accept_the_next_case(page, on_disk):
    page.open((on_disk / "review.html").as_uri(), "Ann").click("#verdicts [value=accept]", times=2)
    assert marks(page) == {"a": "accepted"}
    assert marks(page.press(Keys.RIGHT).shown().press(" ")) == {"a": "accepted"}
    second = page.text("#name")
    page.get("#verdicts [value=reject]", "focus()")  # as the Tab key does
    assert marks(page.press(" ", Keys.RIGHT).shown().press(" ", Keys.ENTER)) == {"a": "accepted", second: "rejected"}
    assert marks(page.press(Keys.LEFT).shown().press("w")) == {"a": "accepted"}


def test_an_arrow_key_on_a_slider_moves_the_slider(page, on_disk):
    level = float(page.open((on_disk / "review.html").as_uri(), "Ann").click("#level").get("#level", "value"))
    page.press(Keys.RIGHT).shown()
    assert page.text("#name") == "a" and float(page.get("#level", "value")) == pytest.approx(level + 0.01)
