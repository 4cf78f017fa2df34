"""The tools that correct a mask."""

import numpy as np
import pytest
from scipy import ndimage
from selenium.webdriver import Keys

from helpers import cases_of, mask_of, save, voxels
from phantoms import SHAPE, phantom
from reviewing import wait_for

from .steps import AWKWARD, FAINT, HIDE, MAIN, VIOLET, ask, at, centre_of, exactly, near


@pytest.fixture
def mask_after(page, out):
    def mask_after(*keys):
        page.press(*keys)
        wait_for(lambda: "Saving" not in page.text("#saving"))
        return mask_of(out, AWKWARD)

    return mask_after


def test_pieces_are_relabelled_removed_and_erased_and_all_is_undone(page, server, out, mask_after):
    model, cavity = mask_of(out, AWKWARD), out / AWKWARD / f"{AWKWARD}_cavity.nii.gz"
    page.open(at(server.address, AWKWARD), "Ann")
    cores, lesions = (ndimage.label(each, np.ones((3, 3, 3)))[0] for each in (model == 1, model))
    core, faint = cores == cores[page.voxel()], lesions == lesions[tuple(FAINT)]
    assert model[page.voxel()] == 1
    assert np.array_equal(mask_after("f", "k", Keys.ENTER), model * ~core) and np.array_equal(voxels(cavity), core)
    removed = model * ~core * ~faint
    assert np.array_equal(mask_after("l", "d", Keys.ENTER), removed)
    erased = mask_after("l", "e", "k", *"." * 25, Keys.ENTER, "k", "k", Keys.ENTER)  # oedema, and then enhancing
    changed = np.argwhere(erased != removed)
    assert len(changed) and set(changed[:, 2]) == {page.voxel()[2]} and np.array_equal(voxels(cavity), core)
    assert (np.linalg.norm(changed - page.voxel(), axis=1) <= 15 / 4).all() and not erased[erased != removed].any()

    page.press("v", "v", "v", "v").shown()
    assert page.texts("figcaption") == ["The model's mask\nT1c", "This mask\nT1c"]
    assert centre_of(page, VIOLET, 1) and not centre_of(page, VIOLET, 0)
    page.saved()
    assert np.array_equal(mask_after(*[Keys.CONTROL + "z"] * 4), model) and not cavity.exists()
    page.saved()
    assert cases_of(out)[f"'{AWKWARD}"]["mask_source"] == "model" and not list(out.glob("*/kept-*"))
    assert np.array_equal(mask_after(*[Keys.CONTROL + "y"] * 4), erased)
    page.click("#back-to-model")
    assert np.array_equal(mask_after(), model)
    assert np.array_equal(voxels(next(out.glob("*/kept-*_seg.nii.gz"))), erased)


def test_the_slider_moves_one_lesion_by_the_models_probabilities_and_spares_the_brushs_work(
    page, server, out, mask_after
):
    def around_faint(mask, by_corners=True):
        pieces = ndimage.label(mask, np.ones((3, 3, 3)) if by_corners else None)[0]
        return pieces == pieces[tuple(FAINT)]

    model, probability = mask_of(out, AWKWARD), voxels(out / AWKWARD / f"{AWKWARD}_prob_wt.nii.gz")
    own = around_faint(model)
    page.open(at(server.address, AWKWARD), "Ann").press("l", "g", "k")
    wait_for(lambda: page.text("#resize-text") == "Lesion 2, probability 50%")
    for keys, threshold in (("....", 0.168), (",,,,,,,,", 0.832)):
        mask = mask_after(keys)
        assert page.text("#resize-text") == f"Lesion 2, probability {threshold:.0%}"
        least, most = (
            around_faint(probability > threshold + 0.005, False),
            around_faint(probability > threshold - 0.005),
        )
        added, taken = (mask > 0) & (model == 0), (mask == 0) & (model > 0)
        assert mask[least].all() and most[added].all() and own[taken].all() and (added | taken).sum() > 5
        assert (probability[taken] < threshold + 0.005).all() and (mask == model)[~added & ~taken].all()
    assert np.array_equal(mask_after("...."), model)

    page.press("e", ",,,,", Keys.ENTER, "g")
    wait_for(lambda: not page.get("#resize", "disabled"))
    grown = mask_after("..")
    assert grown[page.voxel()] == 0 and np.count_nonzero(grown) > np.count_nonzero(model)


def test_a_double_click_removes_one_lesion_and_undo_shows_it_however_far_from_the_brain(page, server, out):
    def lesions():
        wait_for(lambda: "Saving" not in page.text("#saving") and not page.get("#lesions", "inert"))
        return [text.split(" mL")[0][1:] for text in page.shown().texts("#lesions li")]

    drawn = mask_of(out, AWKWARD)
    drawn[:9, :9, :9] = 2
    save(out / AWKWARD / f"{AWKWARD}_seg.nii.gz", drawn)
    page.open(at(server.address, AWKWARD), "Ann").saved()
    (_, far, faint), remove = lesions(), "#lesions li:first-child button:last-child"
    page.click(remove, times=2, pause_ms=350)
    assert lesions() == [far, faint] and far == "46.7"
    page.click(remove).press(Keys.LEFT).shown().press(Keys.RIGHT).shown().press(Keys.CONTROL + "z")
    assert lesions() == [far, faint] and mask_of(out, AWKWARD)[:9, :9, :9].all()


def test_a_second_finger_paints_nothing(page, server, out):
    def finger(name, x, y):
        move, press = {"type": "pointerMove", "y": round(y), "duration": 0}, {"button": 0}
        actions = [move | {"x": round(x)}, press | {"type": "pointerDown"}, move | {"x": round(x) + 20}]
        actions.append(press | {"type": "pointerUp"})
        return {"type": "pointer", "id": name, "parameters": {"pointerType": "touch"}, "actions": actions}

    before, middle = mask_of(out, "a"), page.open(at(server.address, "a"), "Ann").middle(MAIN)
    page.press("b", "k", ",,,,").tab.perform([finger("first", *middle), finger("second", *near(middle, 0, 150))])
    cavity = wait_for(lambda: "Saving" not in page.text("#saving") and list(out.glob("a/*_cavity.nii.gz")))
    assert 0 < voxels(cavity[0]).sum() < 5 and (mask_of(out, "a") != before).sum() < 5


def test_an_edit_that_was_made_elsewhere_is_shown_and_never_overwritten(page, server, out):
    page.open(at(server.address, "a"), "Ann").press("b")
    version, path = cases_of(out)["a"]["mask_version"], out / "a" / "a_seg.nii.gz"
    theirs = save(path, phantom(3)["seg"].astype(np.int16)).read_bytes()
    edit = {"case": "a", "version": version, "runs": [[20, 20, 20, 1, 0, 4]]}
    assert ask(server, "api/edits", edit)[0] == 409 and path.read_bytes() == theirs
    wait_for(lambda: "changed elsewhere" in page.text("#alert"))
    assert f"{0.064 * np.count_nonzero(phantom(3)['seg']):.1f} mL" in page.shown().text("#volumes")
    page.saved()

    page.tab.evaluate(HIDE)
    theirs = save(path, phantom(4)["seg"]).read_bytes()
    page.press("k", Keys.ENTER, Keys.UP, Keys.ENTER)
    wait_for(lambda: "was not saved" in page.text("#alert") and page.get("#undo", "disabled"))
    assert path.read_bytes() == theirs and not (out / "a" / "a_cavity.nii.gz").exists()
    page.shown().press(Keys.ENTER)
    wait_for(lambda: "Saving" not in page.text("#saving"))
    assert np.array_equal(mask_of(out, "a"), phantom(4)["seg"] * ~exactly([page.voxel()], SHAPE))
