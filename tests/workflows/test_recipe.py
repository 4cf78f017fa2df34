from itertools import pairwise

from glioma_common.core.sequences import SEQUENCES

import recipe
from helpers import BRIEF, description, run
from phantoms import write_phantom


def test_each_run_of_a_recipe_goes_on_from_the_one_before(bundle, tmp_path, monkeypatch):
    def run_briefly(bundle, run_id, configs, **settings):
        run(bundle, run_id, overlays=[*configs[1:], "debug.yaml"], **settings | BRIEF)

    monkeypatch.setattr(recipe, "run_bundle", run_briefly)
    for seed, part in enumerate(("train", "validation")):
        write_phantom(tmp_path / part / f"p{seed}", seed)
    recipe.follow_recipe(bundle, tmp_path, tmp_path / "runs")
    runs = sorted((tmp_path / "runs").iterdir())
    assert len(runs) == len(recipe.RECIPES[bundle])
    for before, after in pairwise(runs):
        assert description(before)["weights_sha256"] in (after / "run.json").read_text()
    assert description(runs[-1])["sequences"] == list(SEQUENCES)
