"""``glioma-bundles calibrate``: score a model on new patients, and store the result with it."""

from pathlib import Path
from typing import Any

from glioma_common.cases.schemes import settle_schemes
from glioma_common.commands.bundles import bundle_of, locate_bundle
from glioma_common.commands.keys import read_flags
from glioma_common.errors import InputError
from glioma_common.prediction.calibration import FEWEST_PATIENTS
from glioma_common.prediction.model import save_model
from glioma_common.scoring.dice import SubsetDice, summarise
from monai.bundle import ConfigParser


def calibrate_model(model_dir: Path, dataset_dir: Path, output_dir: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Write the model to ``output_dir``, with the validation figures and the calibration that these cases give."""
    if (output_dir / "model.json").exists():
        raise InputError(f"{output_dir} already holds a model. Choose another folder.")
    parser = validation_config(model_dir, dataset_dir, settings)
    model, evaluator = map(parser.get_parsed_content, ("model", "evaluator"))
    too_few = InputError(f"A calibration needs {FEWEST_PATIENTS} labelled patients that the model was not trained on.")
    if len({case.patient for case in evaluator.cases.dataset.cases}) < FEWEST_PATIENTS:
        raise too_few
    settle_schemes(evaluator.cases.dataset.cases)
    scorer = SubsetDice(model)
    scorer.attach(evaluator)
    scorer.validate(evaluator)
    validation = summarise([outcome for outcome in scorer.outcomes if outcome.expected])
    if validation["calibration"] is None:
        raise too_few
    save_model(output_dir, model.weights, model.description | {"validation": validation})
    return validation


def validation_config(model_dir: Path, dataset_dir: Path, settings: dict[str, Any]) -> ConfigParser:
    """Return the bundle's inference config, changed to predict every subset of labelled cases and write nothing."""
    parser = ConfigParser()
    parser.read_config(locate_bundle(bundle_of(model_dir))[1] / "configs" / "inference.json")
    if unknown := [key for key in settings if key not in parser]:
        raise InputError(f"This command has no key --{unknown[0]}.")
    evaluator = parser["evaluator"]
    del evaluator["ready_made"], evaluator["members"], evaluator["output_labels"]
    evaluator |= {"_target_": "glioma_common.prediction.CaseEvaluator", "all_subsets": True, "val_handlers": []}
    parser["dataset#data"] = "$[case for case in @cases if case.section == 'validation'] or @cases"
    defaults = {key: parser[key] for key in settings}
    parser.update({"model_dir": model_dir, "dataset_dir": dataset_dir, "load#with_label": True, **settings})
    read_flags(parser, defaults)
    return parser
