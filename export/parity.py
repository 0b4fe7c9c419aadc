"""The check that a bundle ranks, through the real runtime, as its model did in training."""

from pathlib import Path

import numpy as np
import torch

from edge_runtime.model import Model
from edge_runtime.ranker import Person, Ranker
from edge_runtime.shelf import Status
from export.contract import DeviceModel
from protocol import limits
from protocol.errors import TrainingError

LENGTHS = (0, 1, 2, 3, 5, 10, 20, 50, 200, 1000, limits.HISTORY)
K = 20
SLACK = 0.02  # of the spread of the trainer's best scores: closer than that, two items are tied
MEAN_AGREEMENT = 0.95
WORST_AGREEMENT = 0.6


def check_parity(model: DeviceModel, bundle: Path) -> float:
    """The share of the device's top 20 that the trainer too has in its top 20, or tied with it."""
    device = Model(bundle)
    ranker, rng = Ranker(device, []), np.random.default_rng(0)
    boost = np.where(device.shelf.arrays["status"] == Status.LISTED, 0, -np.inf).astype(np.float32)
    telling, shares = np.setdiff1d(np.arange(model.size), device.shelf.arrays["blank_rows"]), []
    for length in LENGTHS * 3:
        rows = rng.permutation(telling)[: min(length, model.size * 3 // 4)]
        query = model.query(torch.tensor(rows)[None], K, boost=torch.tensor(boost))
        found, _, _ = ranker.rank(Person([device.shelf.ids[row] for row in rows]), query.boost[0].numpy(), K)
        with torch.no_grad():
            best = model.rank(query)[1][0]
            best = best[best > -torch.inf]
            # Alone in the race, the device's items get the trainer's scores whatever its shortlist held.
            alone = torch.full_like(query.boost, -torch.inf).index_fill(1, torch.tensor(found, dtype=torch.int64), 0)
            theirs = model.rank(query._replace(boost=alone))[1][0, : len(found)]
        if len(best):
            slack = SLACK * max(1.0, float(best[0] - best[-1]))
            shares.append(float((theirs >= best[-1] - slack).sum()) / len(best))
    agreement = float(np.mean(shares)) if shares else 1.0
    if not (agreement >= MEAN_AGREEMENT and min(shares, default=1) >= WORST_AGREEMENT):
        raise TrainingError(
            f"The exported model does not rank as the trained one: {agreement:.0%} of their top {K} agree (at worst "
            f"{min(shares):.0%}), and {MEAN_AGREEMENT:.0%} ({WORST_AGREEMENT:.0%}) must. Nothing was written."
        )
    return agreement
