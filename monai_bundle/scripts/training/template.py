"""Making the average head anew, from heads that are aligned with the present one."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..anatomy.alignment import GOOD_MATCH, Sampler, align
from ..anatomy.template import local_contrast, read_template
from ..datasets.entry import Entry, blaming
from ..errors import InputError
from ..labels import NOT_BRAIN
from ..transforms.framing import find_head
from ..volumes.volume import Floats

logger = logging.getLogger(__name__)


def average_heads(entries: Sequence[Entry], path: str) -> None:
    """Write a template with one appearance for each sequence, with and without a skull."""
    template = read_template()
    grid_mm = template.grid_mm.reshape(-1, 3)
    sums: dict[tuple[bool, str], Floats] = defaultdict(lambda: np.zeros((2, len(grid_mm))))
    heads = [entry for entry in entries if entry.sequence and entry.label != NOT_BRAIN and not entry.is_picture]
    for entry in tqdm(heads, "Aligning heads", disable=None):
        with blaming(entry.image):
            head = find_head(entry.read()[0])
        alignment = align(head)
        if alignment.match >= GOOD_MATCH:
            (values,), inside = Sampler(head, local_contrast(head)).at(alignment.in_head(grid_mm))
            sums[entry.has_skull, str(entry.sequence)] += (values, inside)
    if not sums:
        raise InputError("No series with a known sequence could be aligned.")
    means = np.stack([total / (count + 1) for _, (total, count) in sorted(sums.items())])
    means = means.reshape(-1, *template.depth_mm.shape)
    symmetric = (means + means[:, ::-1]) / 2
    replace(template, appearances=symmetric).save(Path(path))
    logger.info("%s holds the mean of %d series.", path, sum(count.max() for _, count in sums.values()))
