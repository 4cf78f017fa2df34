from itertools import pairwise

from glioma_common.core.sequences import SEQUENCES

import recipe
from helpers import BRIEF, description, run
from phantoms import write_phantom


def test_each_run_of_a_recipe_goes_on_from_the_one_before(bundle, tmp_path, monkeypatch):
    def run_briefly(bundle, run_id, configs, **settings):
        run(bundle, run_id, overlays=["debug.yaml", *configs[1:]], **settings | BRIEF)

    monkeypatch.setattr(recipe, "run_bundle", run_briefly)
    monkeypatch.setattr(recipe, "run", lambda *arguments: calibrated.append(arguments[-3:]))
    calibrated, patients, lines = [], tmp_path / "patients.csv", ["split,labels,flair,t1,t1c,t2,label"]
    for seed, split in enumerate(("train", "validation")):
        write_phantom(tmp_path / split, seed)
        lines.append(
            ",".join([split, "brats2018", *(f"{split}/{split}_{part}.nii.gz" for part in (*SEQUENCES, "seg"))])
        )
    patients.write_text("\n".join(lines))
    recipe.follow_recipe(bundle, patients, tmp_path / "runs")
    runs = sorted((tmp_path / "runs").glob(f"{bundle}-*"))
    assert calibrated == [(runs[-1], patients, tmp_path / "runs" / bundle)]
    assert len(runs) == len(recipe.RECIPES[bundle])
    for before, after in pairwise(runs):
        assert description(before)["weights_sha256"] in (after / "run.json").read_text()
    assert description(runs[-1])["sequences"] == list(SEQUENCES)
