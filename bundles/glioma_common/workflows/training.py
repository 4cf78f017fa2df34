"""The ``training`` run id: check the data, claim the folder, resume, train."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any

from glioma_common.core.case import Case
from glioma_common.core.finding import FindingCode
from glioma_common.core.scan import Scan
from glioma_common.errors import DivergedError, InputError
from glioma_common.prediction.model import Model
from glioma_common.progress import progress_bar
from glioma_common.storage.files import json_field
from glioma_common.storage.lock import locked, remove_partial_files
from glioma_common.storage.ranks import first_rank_only, launched_ranks, rank, rank_count
from glioma_common.training.cache import CachedCases
from glioma_common.training.run_folder import RunFolder
from glioma_common.training.trainer import ResumableTrainer
from glioma_common.wording import counted
from ignite.engine import Events

logger = logging.getLogger(__name__)


def optional_model(model_dir: object, bundle: str, key: str) -> Model | None:
    return None if model_dir is None else Model(model_dir, bundle, key)


def start_from(network: Any, earlier: Model | None, device: Any) -> Any:
    """Put ``network`` on ``device``, with the weights of ``earlier`` if there is one."""
    if earlier:
        gains_cavity = hasattr(network, "with_cavity_outputs") and not earlier.labels.has_cavity
        earlier.load_into(network, network.with_cavity_outputs(earlier.weights) if gains_cavity else None)
    return network.to(device)


def train_resumably(
    trainer: ResumableTrainer,
    run_folder: RunFolder,
    training: CachedCases,
    validation: CachedCases,
    *,
    recipe: Mapping[str, Any],
    inputs: Mapping[str, Any],
    earlier: Model | None = None,
    monitors: Sequence = (),
    test: Sequence[Case] = (),
) -> None:
    """Train to the end, going on from the folder's checkpoint if it has one.

    Resuming is here and not in ``trainer.run()``, so that a federated client keeps the global weights it was given.

    Args:
        recipe: the settings that decide what the run learns.
        inputs: what else a resumed run must agree in, besides its cases, ranks and starting weights.
        earlier: the model that the run starts from, if any.
        monitors: functions that make handlers. These write at once, so they are made only after the folder is locked.
        test: the fold that is left out, which is only listed.
    """
    if not len(training) or not len(validation):
        raise InputError("There are no cases to train on, or none to validate on. Give --dataset_dir.")
    if launched_ranks() != rank_count():
        raise InputError("To train under torchrun, add the overlay multi_gpu_train.yaml to --config_file.")
    inputs = {
        "training cases": training.input_hashes,
        "validation cases": validation.input_hashes,
        "the number of ranks": rank_count(),
        "starting weights": earlier and earlier.weights_sha256,
        **inputs,
    }
    for key in ("spacing", "window"):
        if earlier and recipe[key] != getattr(earlier, key):
            raise InputError(f"The starting weights have the {key} {getattr(earlier, key)}. Give --{key} that value.")
    run_folder.refuse_other_run(inputs)
    with locked(run_folder.path), ExitStack() as cleanup:
        first_rank_only(remove_partial_files)(run_folder.path)
        if checkpoint := run_folder.load_checkpoint():
            trainer.restore(checkpoint)
            logger.info("Resuming after epoch %d of %d.", trainer.state.epoch, trainer.state.max_epochs)
        if trainer.state.epoch < trainer.state.max_epochs:
            check_training_data(training, validation, earlier)
            split = {"training": list(training.input_hashes), "validation": list(validation.input_hashes)}
            if test:
                split["test"] = [case.name for case in test]
            # Claimed only after a step, so that a run that fails at once can be repaired in place.
            trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: run_folder.save_checkpoint(trainer.snapshot()))
            trainer.add_event_handler(
                Events.ITERATION_COMPLETED(once=1), lambda: run_folder.claim(recipe, inputs, split)
            )
            if rank() == 0:
                for make_monitor in monitors:
                    cleanup.enter_context(closing(make_monitor())).attach(trainer)
            _run_keeping_best_weights(trainer)
        run_folder.finish()
    if earlier and json_field(run_folder.path / "model.json", "weights_sha256") == earlier.weights_sha256:
        logger.info("Training has finished, with no gain. %s holds the starting weights.", run_folder.path)
    else:
        logger.info("Training has finished. The best weights are in %s.", run_folder.path)


def _run_keeping_best_weights(trainer: ResumableTrainer) -> None:
    """Fine-tuning that diverges still has a result: the best weights so far, which may be those it started from."""
    steps = (trainer.state.max_epochs or 0) * (trainer.state.epoch_length or 0)
    try:
        with (
            progress_bar("Training", steps, "step", initial=trainer.state.iteration) as advance,
            trainer.add_event_handler(Events.ITERATION_COMPLETED, advance),
        ):
            trainer.run()
    except DivergedError as error:
        keepers = (part for part in trainer.handlers if hasattr(part, "log_best_against_start"))
        if not any(part.log_best_against_start(trainer) for part in keepers):
            raise
        logger.warning("%s", error)


def check_training_data(training: CachedCases, validation: CachedCases, earlier: Model | None) -> None:
    """Read every case before the first step, and refuse validation cases that the weights are fitted on."""
    faults = []
    for cases, purpose in ((training, "training"), (validation, "validation")):
        try:
            logger.info("Checked %s for %s.", counted(len(cases.scans), "case"), purpose)
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise InputError("\n".join(faults))
    trained = {fingerprint: scan.name for scan in training.scans for fingerprint in scan.fingerprints.values()}
    _warn_of_accepted_masks(validation.scans)
    for scan in validation.scans:
        if twins := [trained[fingerprint] for fingerprint in scan.fingerprints.values() if fingerprint in trained]:
            raise InputError(f"The validation case {scan.name} has the same voxels as the training case {twins[0]}.")
        if earlier and earlier.has_seen(scan):
            logger.warning("The starting weights were trained on %s, so they will score too high on it.", scan.name)


def _warn_of_accepted_masks(scans: Sequence[Scan]) -> None:
    accepted = [scan for scan in scans if any(each.code == FindingCode.MODEL_LABELLED for each in scan.findings)]
    for scan in accepted:
        message = "The mask of %s was accepted without changes, so the weights that drew it will score too high on it."
        logger.warning(message, scan.name)
    if len(accepted) == len(scans):
        logger.warning(
            "No validation mask was corrected, so training can hardly beat the weights that drew them. "
            "Correct more masks, or give --val_dataset_dir a folder of other patients whose masks you have corrected."
        )
