"""The weights that a training starts from."""

from pathlib import Path

import torch
from monai.networks import copy_model_state
from torch import Tensor, nn

from ..errors import InputError
from ..labels import Classes, read_classes
from ..networks.deployed import BrainTumorNet, add_missing_networks

CLASS_LAYER = "classifier.head.2."


def starting_weights(initial_weights: str | None, bundle_root: str) -> str:
    """The weights that a training starts from, or takes its other network from."""
    return initial_weights or str(Path(bundle_root, "models", "model.pt"))


def classes_beside(weights: str) -> Classes:
    """The classes of the bundle that a model.pt lies in."""
    bundle = Path(weights).resolve().parent.parent
    return read_classes(bundle) if (bundle / "configs" / "metadata.json").exists() else Classes()


def load_deployed(
    network: BrainTumorNet, weights: str, part: str, from_scratch: bool, part_weights: str | None
) -> BrainTumorNet:
    """The part that is trained may instead stay random, or come from ``part_weights``."""
    for name, child in network.named_children():
        path = (part_weights or (None if from_scratch else weights)) if name == part else weights
        if path:
            state = _with_classes(_read(path), classes_beside(path), network)
            child.load_state_dict({key: state[f"{name}.{key}"] for key in child.state_dict()})
    return network


def load_matching(network: nn.Module, weights: str | None) -> nn.Module:
    """Take over the layers whose shapes agree, so that a network can be fine-tuned for other classes."""
    if weights and not copy_model_state(network, _read(weights))[1]:
        raise InputError(f"The weights in {weights} are another network's.")
    return network


def _read(path: str) -> dict[str, Tensor]:
    if not Path(path).is_file():
        raise InputError(f"There is no weights file {path}. Set --initial_weights to a bundle's models/model.pt.")
    return torch.load(path, map_location="cpu", weights_only=True)


def _with_classes(state: dict[str, Tensor], known: Classes, network: BrainTumorNet) -> dict[str, Tensor]:
    """Classes that the weights know keep their rows of the last layer, and new ones get random rows."""
    own = network.state_dict()
    add_missing_networks(network, state)
    if state.keys() != own.keys():
        raise InputError("The initial weights are not those of a bundle for the node.")
    for key in (key for key in own if key.startswith(CLASS_LAYER)):
        rows = dict(zip(known.outputs, state[key].float(), strict=True))
        state[key] = torch.stack([rows.get(n, row) for n, row in zip(network.classes.outputs, own[key], strict=True)])
    return state
