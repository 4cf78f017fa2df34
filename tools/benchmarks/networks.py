"""Benchmarks of the networks and layers."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from glioma_common.commands.process import tune_process
from glioma_common.core.sequences import SEQUENCES, SUBSETS
from glioma_common.prediction.runtime import channels_last, choose_runtime
from glioma_graph import GraphInferer
from glioma_hypergraph import HypergraphLayer
from glioma_hypergraph.neighbours import incidence_lists
from monai.bundle import ConfigParser
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.measure import config, in_new_process, peak_gb, seconds


def parsed(bundle: str, *names: str, **settings: object) -> Any:
    parser = ConfigParser()
    parser.read_config([config(bundle, name) for name in names])
    parser.update({"device": "cpu", **settings})
    return parser.get_parsed_content


def plain_fill_in(network: Any, features: list[list[Tensor]], present: Tensor) -> list[Tensor]:
    keep = present.float().T[:, :, None, None, None, None]
    levels = [[part * row for part, row in zip(maps, keep, strict=True)] for maps in zip(*features, strict=True)]
    for level, voxel_graph in network.voxel_graphs.items():
        maps = torch.stack(levels[int(level)])
        levels[int(level)] = list(voxel_graph(maps.flatten(3).mT, present).mT.contiguous().view(maps.shape))
    joined = [torch.cat(maps, dim=1) for maps in levels[:-1]]
    return [*joined, network.graph_layer(torch.stack(levels[-1], dim=1), present).flatten(1, 2)]


def plain(network: Any) -> nn.Module:
    """Undo the product's tuning: ordinary convolutions, on PyTorch's default memory layout."""
    if hasattr(network, "fill_in"):
        network.fill_in = partial(plain_fill_in, network)
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.Conv3d):
            module.__class__ = nn.Conv2d if isinstance(module, nn.Conv2d) else nn.Conv3d
            if module.in_channels == 1:
                module.register_forward_pre_hook(
                    lambda _, inputs: inputs[0].clone(memory_format=torch.contiguous_format)
                )
    return network


def compare(baseline: tuple[float, ...], product: tuple[float, ...]) -> str:
    """Set two measurements of seconds and GB side by side."""
    first, second = (f"{time:.2f} s, {memory:.2f} GB" for time, memory, *_ in (baseline, product))
    return f"baseline {first}; product {second}; {baseline[0] / product[0]:.1f}×"


def time_step(bundle: str, tuned: bool) -> tuple[float, float]:
    get = parsed(bundle, "train.json", **{"optimizer#fused": tuned})
    if tuned:
        tune_process()
    network = (channels_last if tuned else plain)(get("network"))
    size = get("batch_size")
    shape = (4, *get("window")) if bundle == "graph" else (1, *get("training_view"))
    batch = {"image": torch.randn(size, *shape), "label": torch.randint(4, (size, 1, *shape[1:]), dtype=torch.uint8)}
    batch["available"] = torch.ones(size, 4, dtype=torch.bool)
    inferer, loss, optimizer = get("train#inferer"), get("loss"), get("optimizer")

    def step() -> None:
        optimizer.zero_grad()
        loss(inferer(batch, network), batch).backward()
        optimizer.step()

    return seconds(step, repeats=15), peak_gb()


def training_steps(_: Path) -> Iterator[str]:
    for bundle in ("graph", "hypergraph"):
        slow, fast = (in_new_process(time_step, bundle, tuned) for tuned in (False, True))
        yield f"{bundle}: {compare(slow, fast)}"


@torch.no_grad()
def time_subsets(bundle: str, cases: Path) -> tuple[float, float, float]:
    tune_process()
    get = parsed(bundle, "inference.json", dataset_dir=str(cases))
    image, inferer, network = get("dataset")[0].image.as_tensor(), get("inferer"), get("trained_network").eval()

    def predict(subsets: list) -> None:
        for _ in inferer.predict(image, network, subsets):
            pass

    return seconds(partial(predict, [SEQUENCES])), seconds(partial(predict, list(SUBSETS))), peak_gb()


def all_subsets(cases: Path) -> Iterator[str]:
    for bundle in ("graph", "hypergraph"):
        one, every, memory = in_new_process(time_subsets, bundle, cases)
        yield f"{bundle}: the full set {one:.2f} s, 15 subsets {every:.2f} s, {every / one:.1f}×, {memory:.2f} GB"


@torch.no_grad()
def time_paper_window(tuned: bool) -> tuple[float, float, float]:
    network, window = parsed("graph", "train.json", "paper.yaml")("network").eval(), torch.randn(1, 4, 128, 128, 128)
    if not tuned:
        with FlopCounterMode(display=False) as counter:
            plain(network)(window)
        return seconds(lambda: network(window), repeats=2), peak_gb(), counter.get_total_flops() / 1e9
    tune_process()
    inferer = GraphInferer(
        window.shape[2:], runtime=choose_runtime("auto", torch.device("cpu"), window=window.shape[2:])
    )
    return seconds(lambda: inferer.predict_windows(network, [SEQUENCES], window)), peak_gb(), 0


@torch.no_grad()
def convolution_rate() -> float:
    """Return the GFLOP/s of a wide 3×3×3 convolution, the practical ceiling."""
    convolution, features = nn.Conv3d(128, 128, 3, padding=1), torch.randn(1, 128, 32, 32, 32)
    return 2 * convolution.weight.numel() * 32**3 / 1e9 / seconds(lambda: convolution(features), repeats=7)


def paper_window(_: Path) -> Iterator[str]:
    slow, fast = (in_new_process(time_paper_window, tuned) for tuned in (False, True))
    ceiling, rate = in_new_process(convolution_rate), slow[2] / fast[0]
    yield f"{slow[2]:.0f} GFLOP: {compare(slow, fast)}"
    yield f"{rate:.0f} GFLOP/s, {rate / ceiling:.0%} of a wide convolution's {ceiling:.0f}"


def dense_form(layer: HypergraphLayer, vertices: Tensor) -> Tensor:
    """The equation as it is written, with N×N matrices multiplied from left to right."""
    edges, members = incidence_lists(vertices)
    h = torch.zeros(len(vertices), len(vertices)).index_put_((members, edges), torch.tensor(1.0))
    dv, de, we = (
        h.sum(dim=1).rsqrt().diag(),
        h.sum(dim=0).reciprocal().diag(),
        layer.edge_weights(vertices)[:, 0].diag(),
    )
    return dv @ h @ we @ de @ h.T @ dv @ vertices


@torch.no_grad()
def time_layer(count: int, dense: bool, background: float, repeats: int) -> tuple[float, float]:
    torch.manual_seed(0)
    layer = HypergraphLayer(1024)
    layer.propagate(torch.randn(64, 1024))
    before = peak_gb()
    vertices = torch.randn(count, 1024)
    vertices[: int(background * count)] = 0.1
    work = partial(dense_form, layer) if dense else layer.propagate
    return seconds(lambda: work(vertices), repeats), peak_gb() - before


def hypergraph_layer(_: Path) -> Iterator[str]:
    dense, sparse = in_new_process(time_layer, 3136, True, 0, 2), in_new_process(time_layer, 3136, False, 0, 5)
    yield f"3,136 vertices: {compare(dense, sparse)}"
    yield f"with 60% equal vertices: {in_new_process(time_layer, 3136, False, 0.6, 5)[0]:.2f} s"
    large, large_gb = in_new_process(time_layer, 31360, False, 0, 1)
    yield f"31,360 vertices: {large:.1f} s, {large_gb:.2f} GB, which is {large_gb / sparse[1]:.1f}× the memory"
