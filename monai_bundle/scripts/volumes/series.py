"""From the files of one series to its volumes, and the reasons for what is left out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from .decoding import ColorError, decode_stack
from .exclusions import exclude_frame, exclude_instance, exclude_stacks, excuse_frames, is_planning_picture
from .files import is_volume_file, read_image_file
from .instances import Frame, Instance, read_instance
from .stacks import split_stacks
from .volume import Skipped, UnusableImageError, Volume, lost


def current_instances(paths: Iterable[Path]) -> list[Instance]:
    """The headers of a series' files, given in the order of arrival. Of two copies of an image, the later stands."""
    current: dict[tuple[object, ...], Instance] = {}
    for instance in map(read_instance, paths):
        if instance.frames:
            current.pop((instance.sop_instance_uid,), None)  # an unreadable copy that came before
        current.pop(instance.key, None)
        current[instance.key] = instance
    readable = {instance.sop_instance_uid for instance in current.values() if instance.frames}
    return [instance for instance in current.values() if instance.frames or instance.sop_instance_uid not in readable]


def build_volumes(instances: Sequence[Instance]) -> Iterator[Volume | Skipped]:
    """One volume at a time, so that memory holds no more. Other objects among MR images are ignored."""
    images = [instance for instance in instances if instance.is_mr_image or instance.problem]
    unread = {reason: None for instance in images or instances if (reason := exclude_instance(instance))}
    excluded: dict[Skipped | None, list[Frame]] = defaultdict(list)
    for frame in (frame for instance in images for frame in instance.frames):
        excluded[exclude_frame(frame)].append(frame)
    yield from unread
    try:
        stacks = split_stacks(excluded.get(None, ()))
    except UnusableImageError as error:
        stacks = []
        yield lost(error)
    yield from (excuse_frames(reason, frames, stacks) for reason, frames in excluded.items() if reason)
    if reason := exclude_stacks(stacks):
        yield reason
        return
    for stack in stacks:
        try:
            yield Skipped("planning picture") if is_planning_picture(stack, stacks) else decode_stack(stack)
        except ColorError as error:
            yield Skipped(str(error))
        except UnusableImageError as error:
            yield lost(error)


def read_series(paths: Sequence[Path]) -> Iterable[Volume | Skipped]:
    """The volumes of a series' DICOM files, or of one NIfTI or NRRD file."""
    return [build_file_volume(paths[0])] if is_volume_file(paths[0]) else build_volumes(current_instances(paths))


def build_file_volume(path: Path) -> Volume | Skipped:
    """The volume of a NIfTI or NRRD file."""
    try:
        return read_image_file(path)
    except UnusableImageError as error:
        return lost(error)
