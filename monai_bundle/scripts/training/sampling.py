"""Drawing slices so that small sources count, and hard slices come more often."""

from collections import Counter
from collections.abc import Sequence

import torch

from .slice_cache import Slice


class Sampler:
    """Draws from some slices of the cache. A kind of slice weighs as the square root of its number."""

    def __init__(self, slice_cache: Sequence[Slice], indices: Sequence[int], difficulty: torch.Tensor) -> None:
        kinds = [
            (slice_cache[i].entry.source, slice_cache[i].entry.sequence, slice_cache[i].entry.label) for i in indices
        ]
        counts = Counter(kinds)
        self.indices = torch.tensor(indices, dtype=torch.long)
        self.weights = torch.tensor([counts[kind] ** -0.5 for kind in kinds])
        self.difficulty = difficulty

    def __len__(self) -> int:
        return len(self.indices)

    def draw(self) -> int:
        """An index into the slice cache."""
        cumulative = (self.weights * self.difficulty[self.indices]).cumsum(0)
        return int(self.indices[torch.searchsorted(cumulative, torch.rand(()) * cumulative[-1])])
