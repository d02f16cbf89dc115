"""The figures that the papers report."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn import metrics
from torch import Tensor, nn

from ..training import processes
from ..training.engine import AutocastInferer
from ..training.export import save_weights
from .loss import class_logits

FIGURES = ("accuracy", "sensitivity", "specificity", "precision", "f1", "auc")

logger = logging.getLogger(__name__)


def predictions(output: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
    """The logits and labels of an evaluator's output."""
    return class_logits(output["pred"]), output["label"]


def figures(probabilities: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """With two classes the second is the positive one. With more, each figure is the mean over the classes present."""
    count = probabilities.shape[1]
    matrix = metrics.confusion_matrix(labels, probabilities.argmax(1), labels=range(count))
    positive = [1] if count == 2 else np.unique(labels).tolist()
    precision, sensitivity, f1, _ = metrics.precision_recall_fscore_support(
        labels, probabilities.argmax(1), labels=positive, average="macro", zero_division=0
    )
    return {
        "accuracy": matrix.trace() / len(labels),
        "sensitivity": sensitivity,
        "specificity": np.mean([np.mean(probabilities.argmax(1)[labels != i] != i) for i in positive]),
        "precision": precision,
        "f1": f1,
        "auc": np.mean([metrics.roc_auc_score(labels == i, probabilities[:, i]) for i in positive]),
        "errors": int(len(labels) - matrix.trace()),
        "pictures": len(labels),
        "confusion": matrix.tolist(),
    }


def write_results(
    network: nn.Module,
    batches: Iterable[Mapping[str, Tensor]],
    classes: Sequence[str],
    mirrored: bool,
    record: Mapping[str, Any],
    output_dir: str,
) -> None:
    """Score the network as it stands, and write that and its weights. ``mirrored`` averages in each mirror image."""
    if processes.rank():
        return
    save_weights(network, output_dir)
    device, infer = next(network.eval().parameters()).device, AutocastInferer()
    probabilities, labels = [], []
    with torch.no_grad():
        for batch in batches:
            images = batch["image"].to(device)
            views = (images, images.flip(-1)) if mirrored else (images,)
            probabilities.append(torch.stack([class_logits(infer(v, network)).softmax(1) for v in views]).mean(0).cpu())
            labels.append(batch["label"])
    result = figures(torch.cat(probabilities).numpy(), torch.cat(labels).numpy())
    logger.info(", ".join(f"{name} {result[name]:.3f}" for name in FIGURES))
    Path(output_dir, "figures.json").write_text(json.dumps({**result, "classes": list(classes), **record}, indent=2))
