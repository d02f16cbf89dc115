"""DICOM destinations: C-ECHO and C-STORE."""

from collections.abc import Callable, Iterator, Sequence

from pydicom import Dataset, uid
from pynetdicom import build_context
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.status import code_to_category

from ..errors import PeerError
from ..network.association import associate, refusal_of
from ..settings import Destination, Settings

DUPLICATE = 0x0111
UNCOMPRESSED: list[str] = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]


def echo(settings: Settings, destination: Destination) -> None:
    with associate(settings, destination, [build_context(Verification)]) as association:
        if association.send_c_echo().get("Status") != 0:
            raise PeerError("it did not answer C-ECHO with success")


def store(
    settings: Settings, destination: Destination, objects: Sequence[Dataset], gate: Callable[[], None]
) -> Iterator[str]:
    """Yield the UID of each object that is stored. One that is refused does not keep the others back.

    ``gate`` is called just before each object leaves, and raises to stop it.
    """
    contexts = [build_context(sop_class, UNCOMPRESSED) for sop_class in dict.fromkeys(o.SOPClassUID for o in objects)]
    problems = []
    with associate(settings, destination, contexts) as association:
        accepted = {context.abstract_syntax for context in association.accepted_contexts}
        for dataset in objects:
            if dataset.SOPClassUID not in accepted:
                problems.append(refusal_of(dataset.SOPClassUID))
                continue
            gate()
            status = association.send_c_store(dataset).get("Status") if association.is_established else None
            if status is None:
                raise PeerError("it did not answer C-STORE")
            if status == DUPLICATE or code_to_category(status) in ("Success", "Warning"):
                yield dataset.SOPInstanceUID
            else:
                problems.append(f"it answered C-STORE with status {status:04X}")
    if problems:
        raise PeerError(problems[0])
