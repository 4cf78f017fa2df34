"""Two gloo processes on loopback."""

import os
import sys

import pytest
import torch

from helpers import assert_same_weights, command, config_files, description, rows, run, succeed
from phantoms import write_phantom

TORCHRUN = ("-m", "torch.distributed.run", "--nproc_per_node=2", "--rdzv_backend=c10d", "--rdzv_endpoint=127.0.0.1:0")
TORCHRUN += ("--local_addr=127.0.0.1",)
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}

# Trains unbroken, then again with a stop after the first checkpoint, and saves what each rank ends with.
SCRIPT = """
import os, sys, torch
from monai.bundle import ConfigWorkflow
from glioma_common.training import RunFolder

configs, data, folder = eval(sys.argv[1]), sys.argv[2], sys.argv[3]
settings = dict(dataset_dir=data, epochs=2, steps_per_epoch=4, batch_size=1 if "brats_graph" in configs[0] else 2)
settings |= dict(modalities="flair,t2", val_fraction=0.25, skip_checks="sequences")

def train(name):
    workflow = ConfigWorkflow(configs, output_dir=f"{folder}/{name}", **settings)
    workflow.initialize()
    workflow.run()
    torch.save(workflow.network_def.state_dict(), f"{folder}/{name}-{os.environ['RANK']}.pt")
    return workflow

def save_and_stop(*arguments):
    save(*arguments)
    raise KeyboardInterrupt

train("unbroken")
save, RunFolder.save_checkpoint = RunFolder.save_checkpoint, save_and_stop
try:
    train("resumed")
except KeyboardInterrupt:
    RunFolder.save_checkpoint = save
train("resumed").finalize()
"""


def test_ranks_with_different_sequences_end_equal_and_resume(bundle, tmp_path):
    for seed, parts in enumerate([("flair",), ("t2",), ("flair", "t2"), ("t2",)]):
        write_phantom(tmp_path / "data" / f"p{seed}", seed, (*parts, "seg"))
    write_phantom(tmp_path / "val" / "v", 9)
    (tmp_path / "script.py").write_text(
        SCRIPT.replace("val_fraction=0.25", f"val_dataset_dir={str(tmp_path / 'val')!r}")
    )
    configs = config_files(bundle, "training", ["debug.yaml", "multi_gpu_train.yaml"])
    printed = succeed(
        [sys.executable, *TORCHRUN, tmp_path / "script.py", configs, tmp_path / "data", tmp_path],
        env=os.environ | LOOPBACK,
    )
    assert "Resuming after epoch 1" in printed
    first, *others = (torch.load(tmp_path / f"{name}-{rank}.pt") for name in ("unbroken", "resumed") for rank in (0, 1))
    for other in others:
        assert_same_weights(other, first)
    assert description(tmp_path / "resumed")["validation"]["subsets"]["flair"]["n"] == 1


def test_training_under_torchrun_needs_the_overlay(few, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(RuntimeError) as caught:
        run("graph", "training", dataset_dir=few, output_dir=tmp_path)
    assert "multi_gpu_train.yaml" in str(caught.value.__cause__)


@pytest.mark.parametrize(("bundle", "run_id"), [("graph", "evaluation"), ("hypergraph", "inference")])
def test_each_case_is_done_exactly_once_into_one_set_of_outputs(bundle, run_id, trained, cohort, tmp_path):
    settings = {"dataset_dir": cohort / "test", "model_dir": trained, "engine": "pytorch"}
    printed = succeed(
        command(bundle, run_id, launcher=TORCHRUN, output_dir=tmp_path / "two", **settings), env=os.environ | LOOPBACK
    )
    assert [printed.count(f"INFO {case.name}: ") for case in (cohort / "test").iterdir()] == [1, 1, 1]
    run(bundle, run_id, output_dir=tmp_path / "one", **settings)
    for name in ("cases.csv", "metrics.csv") if run_id == "evaluation" else ("cases.csv",):
        assert rows(tmp_path / "two" / name) == rows(tmp_path / "one" / name)
