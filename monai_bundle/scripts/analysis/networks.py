"""The networks, applied to a volume."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor
from torch.nn import functional

from ..errors import DeviceError
from ..hardware import keep_freed_memory
from ..labels import ABNORMAL_MAP, TUMOR_MAP, TUMOR_TYPES, TYPE_MAPS
from ..networks.deployed import BrainTumorNet
from ..networks.small_lesions import UNTRAINED_LOGIT
from ..transforms.framing import VIEW_PIXELS, Head, View, Z, find_head, frame
from ..transforms.inputs import CROP_PIXELS, ClassifierInput, DetectorInput
from ..volumes.volume import Floats, UnusableImageError, Volume
from .regions import Region, best_sections, blend_slices, fine_maps
from .runtime import make_runner

FINE_SLICES_MM = 2.05
MIN_RESLICED_SPAN_MM = 100.0
CHUNK_SLICES = 16
CLASSIFIED_SLICES = 3
SECOND_LOOK_LOGIT = -3.0
SMALL_SECOND_LOOK_LOGIT = 1.0
TISSUE_SIGNAL, LEAST_SECTION_FRACTION = 0.06, 0.13
"""A section that fills less of the view only grazes the head, and is itself a small bright spot."""


@dataclass(frozen=True)
class DetectorOutput:
    """The detector's view of a volume."""

    head: Head
    view: View
    slices: Tensor
    logits: Floats
    """The tumor map, blended across slices."""
    abnormal_logits: Floats
    """The same for lesions of any kind."""
    type_logits: Floats
    content: Floats
    """For each slice, the probability of each content class."""


@dataclass(frozen=True)
class Classification:
    """The classifier's most likely type with its probability, and the probability that a region is no tumor."""

    tumor_type: str
    type_probability: float
    no_tumor: float


class Networks:
    def __init__(self, network: BrainTumorNet, weights: str, device: torch.device, runtime: str = "auto") -> None:
        network.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
        keep_freed_memory(up_to_mb=256)
        self.device, self.classes = device, network.classes
        self.detector = make_runner(network.detector, (2, VIEW_PIXELS, VIEW_PIXELS), device, runtime)
        self.classifier = make_runner(network.classifier, (3, CROP_PIXELS, CROP_PIXELS), device, runtime)
        self.small_lesions = make_runner(network.small_lesions, (1, VIEW_PIXELS, VIEW_PIXELS), device, runtime)
        self.detector_input, self.classifier_input = DetectorInput(), ClassifierInput()

    def try_all(self) -> str:
        """Run each network once, so that a device that cannot shows before any study. Returns the device's name."""
        outputs = [
            *self.detector(torch.zeros(1, 2, VIEW_PIXELS, VIEW_PIXELS)),
            *self.classifier(torch.zeros(1, 3, CROP_PIXELS, CROP_PIXELS)),
            *self.small_lesions(torch.zeros(1, 1, VIEW_PIXELS, VIEW_PIXELS)),
        ]
        if not all(output.isfinite().all() for output in outputs):
            raise DeviceError(f"The networks give no valid number on {self.device}.")
        return f"{self.device} ({torch.cuda.get_device_name(self.device)})" if self.device.type == "cuda" else "cpu"

    def detect(self, volume: Volume) -> DetectorOutput:
        """A finely sliced head is always cut axially, so that the plane of its acquisition does not matter."""
        head, axis = find_head(volume, self.device), volume.normal_axis
        fine = head.axes[axis].spacing_mm < FINE_SLICES_MM and np.ptp(head.bounds_mm[axis]) > MIN_RESLICED_SPAN_MM
        view = frame(head, Z if fine else axis)
        slices = view.cut(head.voxels, head.axes)
        chunks = slices.split(CHUNK_SLICES if self.device.type == "cpu" else 16 * CHUNK_SLICES)
        inputs = torch.cat([self.detector_input(chunk) for chunk in chunks])
        maps, content = self.detector(inputs)
        # A slice that is not plainly clear is looked at again in the mirror, and the two maps are averaged.
        if (unclear := maps[:, [TUMOR_MAP, ABNORMAL_MAP]].amax((1, 2, 3)) > SECOND_LOOK_LOGIT).any():
            maps[unclear] = (maps[unclear] + self.detector(inputs[unclear.to(self.device)].flip(-1))[0].flip(-1)) / 2
        _check_finite(maps, content)
        fine_logits = fine_maps(maps).numpy()
        tumor, abnormal = (
            blend_slices(fine_logits[:, one], view.coordinates_mm[0]) for one in (TUMOR_MAP, ABNORMAL_MAP)
        )
        return DetectorOutput(
            head, view, slices, tumor, abnormal, fine_logits[:, TYPE_MAPS], content.softmax(1).numpy()
        )

    def detect_small(self, output: DetectorOutput) -> Floats:
        """The map of small enhancing lesions, on the grid of the detector's. It is not blended across slices."""

        def fine_map(slices: Tensor) -> Tensor:
            (logits,) = self.small_lesions(slices[:, None])
            _check_finite(logits)
            return fine_maps(functional.pad(logits, (0, 1, 0, 1), value=UNTRAINED_LOGIT))[:, 0]

        logits = torch.full(output.logits.shape, UNTRAINED_LOGIT)
        has_brain = (output.slices[:, ::4, ::4] > TISSUE_SIGNAL).float().mean((1, 2)) > LEAST_SECTION_FRACTION
        if has_brain.any():
            logits[has_brain.cpu()] = fine_map(output.slices[has_brain])
        if (unclear := logits.amax((1, 2)) > SMALL_SECOND_LOOK_LOGIT).any():
            logits[unclear] = (logits[unclear] + fine_map(output.slices[unclear.to(self.device)].flip(-1)).flip(-1)) / 2
        return logits.numpy()

    def classify(self, output: DetectorOutput, region: Region) -> Classification:
        """MPFAN's opinion of a region's largest sections, each also mirrored, with the detector's own as a prior."""
        indices, boxes = best_sections(region, output.logits, CLASSIFIED_SLICES)
        crops = self.classifier_input(output.slices[indices], boxes.to(self.device))
        (logits,) = self.classifier(torch.cat([crops, crops.flip(-1)]))
        _check_finite(logits)
        names, types = self.classes.tumor_types, logits[:, :-1].mean(0).numpy()
        if set(names) <= set(TUMOR_TYPES):  # or the prior would favor the types that the detector has maps for
            types += [output.type_logits[:, TUMOR_TYPES.index(name)][region.cells].mean() for name in names]
        return Classification(
            names[types.argmax()], float(softmax(types).max()), float(logits.softmax(1)[:, -1].mean())
        )


def _check_finite(*outputs: Tensor) -> None:
    if not all(output.isfinite().all() for output in outputs):
        raise UnusableImageError("the model gave no valid number for it")
