"""A network whose masks of phantoms are known in advance, since it only applies thresholds."""

import torch

from helpers import run


class RuleNetwork(torch.nn.Module):
    """Its logits are TC, WT, ET and the cavity. A low ``sharpness`` makes it unsure."""

    def __init__(self, sharpness=50.0):
        super().__init__()
        self.sharpness = torch.nn.Parameter(torch.tensor(sharpness))

    def forward(self, image):
        flair, _, t1c, _ = image.unbind(dim=1)
        whole, enhancing = flair - 1.2, t1c - 2
        core = torch.maximum(enhancing, torch.minimum(whole, -2.5 - t1c))
        margins = torch.stack([core, whole, enhancing, -2 - flair], dim=1)
        return self.sharpness * margins.clamp(-0.4, 0.4) - 20 * (flair == 0)[:, None]


def run_by_rule(run_id, model_dir, sharpness=50.0, **settings):
    network = {"_target_": "rule_network.RuleNetwork", "sharpness": sharpness}
    parts = {"trained_network": network, "inferer": {"_target_": "SimpleInferer"}}
    run("graph", run_id, model_dir=model_dir, **parts, **settings)
