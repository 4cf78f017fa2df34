"""MONAI's applications, on an export.

MONAI Label 0.8.5 needs NumPy 1, and MONAI Deploy 4.0.0 brings half a gigabyte of packages. So their tests make the
calls that their sources make, in their order.
"""

import copy

import nibabel as nib
import numpy as np
import pytest
import torch
from glioma_common.cases import split_cases
from glioma_common.commands.export.pack import export_bundles
from glioma_common.core.sequences import SEQUENCES
from monai.bundle import ConfigParser, ConfigWorkflow
from monai.data import MetaTensor
from monai.fl.client import MonaiAlgo, MonaiAlgoStats
from monai.fl.utils.constants import ExtraItems, FlStatistics, ModelType
from monai.fl.utils.exchange_object import ExchangeObject
from monai.transforms import MapTransform
from monai.utils import ensure_tuple

from helpers import BRIEF, PHANTOM, assert_same_weights, contents, mask_of, refused, run, save
from phantoms import AFFINE, phantom, write_phantom

STACKED = np.stack([phantom(7)[sequence] * (sequence != "t1") for sequence in SEQUENCES], axis=-1)


@pytest.fixture
def export(trained, tmp_path):
    return export_bundles(tmp_path / "export", model_dir=trained)[0]


@pytest.fixture
def expected(bundle, trained, tmp_path):
    case = write_phantom(tmp_path / "p", 7, ("flair", "t1c", "t2"))
    run(bundle, "inference", dataset_dir=case, model_dir=trained, output_dir=tmp_path / "out")
    mask = mask_of(tmp_path / "out", "p")
    assert set(np.unique(mask)) == {0, 1, 2, 4}
    return mask


def parts_of(export):
    parser = ConfigParser()
    parser.read_config(export / "configs" / "inference.json")
    parser.config.update({"bundle_root": str(export), "use_click": False, "engine": "pytorch", **PHANTOM})
    network = copy.deepcopy(parser.get_parsed_content("network_def"))
    network.load_state_dict(torch.load(export / "models" / "model.pt"))
    return network.eval(), *map(parser.get_parsed_content, ("preprocessing", "inferer", "postprocessing"))


@torch.no_grad()
def test_monai_labels_infer_task(export, expected, tmp_path):
    network, preprocessing, inferer, postprocessing = parts_of(export)
    path = str(save(tmp_path / "study" / "image.nii.gz", STACKED))
    request = {"model": export.name, "image": path, "image_path": path, "label": "final", "result_dtype": "uint8"}
    data = dict(request)
    for transform in preprocessing.transforms:
        data = transform(data)
    data["pred"] = inferer(data["image"][None].to("cpu"), network)[0]
    for transform in postprocessing.transforms:
        data = transform(data)

    assert data["scan"].sequences == ("flair", "t1c", "t2")
    assert all(data[key] == value for key, value in request.items() if key != "image")
    # Its last transform resizes to this shape, and its writer takes this affine.
    assert tuple(data["image"].meta["spatial_shape"]) == data["pred"].shape[1:]
    assert np.array_equal(data["image"].meta["original_affine"], AFFINE)
    assert np.array_equal(data["pred"][0].array, expected)


@torch.no_grad()
@pytest.mark.parametrize("channel_axis", [0, -1])
def test_monai_deploys_bundle_operator(export, expected, channel_axis):
    network, preprocessing, inferer, postprocessing = parts_of(export)
    for compose in (preprocessing, postprocessing):
        names = [type(step).__name__ for step in compose.transforms]
        assert isinstance(compose.transforms[0], MapTransform)
        assert not [name for name in names if "LoadImage" in name or "SaveImage" in name]  # which it drops
    meta = {"affine": AFFINE, "original_affine": AFFINE, "spacing": [4, 4, 4], "SeriesInstanceUID": "1.2"}
    inputs = preprocessing(
        {"image": MetaTensor.ensure_torch_and_prune_meta(np.moveaxis(STACKED, -1, channel_axis), meta)}
    )
    assert [key for key, value in inputs.items() if isinstance(value, torch.Tensor)] == [
        "image"
    ]  # others go to the inferer
    outputs = inferer(inputs=inputs["image"][None], network=network)
    pred = postprocessing({"pred": ensure_tuple(outputs)[0], **inputs})["pred"]
    assert np.array_equal(np.squeeze(pred.cpu().numpy(), 0), expected)


def test_a_tensor_whose_meaning_is_unknown_is_refused(export):
    load = parts_of(export)[1].transforms[0]
    with refused("no affine"):
        load({"image": MetaTensor(STACKED)})
    with refused("1 volumes, not 4", "--channels"):
        load({"image": MetaTensor(STACKED[..., 0], affine=AFFINE)})


def test_federated_statistics_of_a_site_whose_cases_differ_in_their_sequences(export, tmp_path):
    for seed, parts in enumerate([("flair", "t2"), ("t1c", "t2"), ("t2",)]):
        write_phantom(tmp_path / "site" / f"p{seed}", seed, (*parts, "seg"))
    workflow = ConfigWorkflow(str(export / "configs" / "train.json"), dataset_dir=str(tmp_path / "site"), **PHANTOM)
    client = MonaiAlgoStats(str(export), workflow=workflow)
    client.initialize({ExtraItems.APP_ROOT: str(tmp_path)})
    statistics = client.get_data_stats({FlStatistics.HIST_BINS: 5, FlStatistics.HIST_RANGE: [0, 300]}).statistics
    assert [statistics[side][FlStatistics.DATA_COUNT] for side in ("train", "eval")] == [2, 1]
    assert [statistics[side][FlStatistics.FAIL_COUNT] for side in ("train", "eval")] == [0, 0]
    # MONAI sums histograms into the first case's, which its total then counts again; one side's is sound.
    (histogram,) = statistics["eval"][FlStatistics.DATA_STATS]["image_histogram"]["histogram"]
    (validated,) = split_cases(tmp_path / "site").validation
    assert (
        histogram["counts"] == np.histogram(nib.load(validated.files["t2"].path).get_fdata(), 5, (0, 300))[0].tolist()
    )


def test_a_federated_client_hands_out_the_sites_best_and_final_models(graph_run, few, tmp_path):
    (export,) = export_bundles(tmp_path / "export", model_dir=graph_run)
    before = contents(export / "models")
    site = {"dataset_dir": str(few), "output_dir": str(tmp_path / "run"), "modalities": "t2", "num_workers": 0, **BRIEF}
    client = MonaiAlgo(str(export), train_kwargs=site | PHANTOM, eval_kwargs=site | PHANTOM)
    client.initialize({})
    shipped = torch.load(export / "models" / "model.pt")
    client.train(ExchangeObject(weights=shipped))
    best, final = (client.get_weights({ExtraItems.MODEL_TYPE: kind}).weights for kind in ModelType)
    assert_same_weights(best, torch.load(tmp_path / "run" / "model.pt"))
    assert_same_weights(final, client.trainer.network.state_dict())
    assert not torch.equal(best["decoder.head.weight"], shipped["decoder.head.weight"])
    assert contents(export / "models") == before
