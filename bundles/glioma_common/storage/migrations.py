"""All that is known of what earlier releases stored, and how it becomes today's form. Files stay as they are."""

from collections.abc import Mapping
from typing import Any

GRAPH, HYPERGRAPH = "brats_graph_segmentation", "brats_hypergraph_segmentation"

# What a network's argument was in the releases whose model.json does not name it.
_ARCHITECTURE_0_1: dict[str, dict[str, Any]] = {
    GRAPH: {
        "auxiliary_level": 0,
        "mirror_levels": [],
        "voxel_graph_levels": [],
        "identity_start": False,
        "peer_bias": 0.0,
    },
    HYPERGRAPH: {"mirror_edges": False},
}
_ARCHITECTURE_0_2: dict[str, dict[str, Any]] = {GRAPH: {"cavity": False}, HYPERGRAPH: {"cavity": False}}
_SEGRESNET = {"in_channels": 4, "out_channels": 3, "norm": "batch"}

_AUGMENT = "train#augmentation#transforms"
# Overlays on today's train.json. A run of 0.2.0 stored its own values, but not those of keys that came later.
_TRAINING_0_2: dict[str, dict[str, Any]] = {
    GRAPH: {
        "cavity": False,
        "small_window_share": 0,
        "narrow_second_look": False,
        "spare_voxels": 0,
        "cleanup": {},
        "optimizer#weight_decay": 0.05,
        "schedule#warmup": 0.05,
        "schedule#hold": 0.0,
        f"{_AUGMENT}#11#prob": 0.0,
    },
    HYPERGRAPH: {"cavity": False, "cleanup": {}},
}
# On top of those. A run of 0.1.0 stored little more than what its user changed.
_TRAINING_0_1: dict[str, dict[str, Any]] = {
    GRAPH: {
        "epochs": 45,
        "val_interval": 15,
        "learning_rate": 0.006,
        "spacing": [1.0, 1.0, 1.0],
        "window": [80, 64, 80],
        "second_look": False,
        "network_def#widths": [16, 24, 48, 64],
        "loss#fill_in": 0.0,
        "optimizer#orthogonal": False,
        f"{_AUGMENT}#0#foreground": 0.67,
        f"{_AUGMENT}#0#warp": 0.4,
        f"{_AUGMENT}#0#degrees": 25,
        f"{_AUGMENT}#0#elastic": 0.0,
        f"{_AUGMENT}#1#prob": 0.2,
        f"{_AUGMENT}#1#gain": 0.2,
        f"{_AUGMENT}#1#offset": 0.2,
        f"{_AUGMENT}#4#prob": 0.5,
        **{f"{_AUGMENT}#{index}#prob": 0.0 for index in range(5, 11)},
        "train#trainer#fix_statistics_after": "$0.6 * @epochs * @steps_per_epoch",
    },
    HYPERGRAPH: {
        "learning_rate": 0.004,
        "spacing": [1.0, 1.0, 2.0],
        "window": [160, 192],
        "second_look": False,
        "own_path": "never",
        "network_def#widths": [16, 32, 48, 64, 96],
        "loss#alpha": 0.7,
        "loss#beta": 1.5,
        "loss#distillation": 15.0,
        "optimizer#orthogonal": False,
        f"{_AUGMENT}#0#warp": 0.5,
        f"{_AUGMENT}#0#degrees": 25,
        f"{_AUGMENT}#0#shift": 8,
        f"{_AUGMENT}#1#bias": 0.06,
        "train#handlers#0#fusion_sharpness": 4.0,
    },
}
_RUN_INPUTS = ("bundle", "training cases", "validation cases", "the number of ranks", "starting weights", "stages")


def earlier_defaults(bundle: str, release: str) -> tuple[dict[str, Any], list[str]]:
    """Return the overlay that gives ``train.json`` a release's defaults, and the ids that its network did not have.

    Today's presets set those ids, so that such a change is not the user's.
    """
    if release == "0.1.0":
        network = {f"network_def#{name}": value for name, value in _ARCHITECTURE_0_1[bundle].items()}
        return _TRAINING_0_2[bundle] | _TRAINING_0_1[bundle] | network, list(network)
    return dict(_TRAINING_0_2[bundle]) if release == "0.2.0" else {}, []


def upgrade_run(run: dict[str, Any]) -> dict[str, Any]:
    """Return a ``run.json`` in today's form. Formats 1 and 2 had one flat table of values, by their ids."""
    if run["format_version"] > 2:
        return run
    settings = dict(run["settings"])
    inputs = {key: settings.pop(key) for key in _RUN_INPUTS if key in settings}
    settings["trim_faded_edge"] = settings.pop("cleanup#faded_edge", False)
    if str(settings.get("network_def#_target_")).endswith("SegResNetBaseline"):
        network = {"_target_": "SegResNet", "init_filters": settings.pop("network_def#filters"), **_SEGRESNET}
        settings = {id: value for id, value in settings.items() if not id.startswith("network_def#")}
        settings |= {f"network_def#{name}": value for name, value in network.items()}
    return {"written_by": f"0.{run['format_version']}.0", "recipe": {"other_changes": settings}, "inputs": inputs}


def upgrade_model(description: Mapping[str, Any]) -> dict[str, Any]:
    """Return a ``model.json`` in today's form. It goes by the entries, since users write descriptions too."""
    bundle, architecture = description["bundle"], description["architecture"]
    if "baseline" in architecture:
        arguments = {"init_filters": architecture["filters"], **_SEGRESNET}
        architecture = {"class": "monai.networks.nets.SegResNet", "arguments": arguments}
    elif "class" not in architecture:
        architecture = _ARCHITECTURE_0_1.get(bundle, {}) | _ARCHITECTURE_0_2.get(bundle, {}) | architecture
    cleanup, second_look = dict(description.get("cleanup", {})), description.get("second_look", False)
    added = {"second_look": second_look, "trim_faded_edge": cleanup.pop("faded_edge", False)}
    if bundle == HYPERGRAPH:
        added["skip_slices"] = second_look
    missing = {key: value for key, value in added.items() if key not in description}
    return {**description, **missing, "architecture": architecture, "cleanup": cleanup}
