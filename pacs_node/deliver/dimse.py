"""Associations with a destination: C-ECHO and C-STORE."""

import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pydicom import Dataset, uid
from pynetdicom import AE, build_context
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.status import code_to_category

from ..receive.streaming import tune_requestor
from ..settings import Destination, Settings

DUPLICATE = 0x0111
UNCOMPRESSED: list[str] = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]


class PeerError(Exception):
    """A peer did not do what was asked. The message holds no patient data."""


@contextmanager
def associate(
    settings: Settings, peer: Destination, contexts: list[PresentationContext], **options: Any
) -> Iterator[Association]:
    assert peer.aet and peer.host and peer.port
    ae = AE(settings.aet)
    ae.connection_timeout = ae.acse_timeout = ae.dimse_timeout = ae.network_timeout = settings.delivery.timeout_seconds
    tls = (settings.tls.context(ssl.Purpose.SERVER_AUTH), peer.host) if peer.tls else None
    try:
        association = ae.associate(peer.host, peer.port, contexts, peer.aet, tls_args=tls, **options)
    except OSError:
        raise PeerError(f"the host name {peer.host} is unknown") from None
    if association.is_rejected:
        raise PeerError(f"it rejected the association: check that it is {peer.aet} and knows {settings.aet}")
    if not association.is_established:
        if association.rejected_contexts:
            raise PeerError(_refusal(association.rejected_contexts[0].abstract_syntax))
        raise PeerError(f"no {'TLS ' if peer.tls else ''}association could be made with {peer.host}:{peer.port}")
    tune_requestor(association)
    try:
        yield association
    finally:
        association.release()


def _refusal(sop_class: uid.UID | None) -> str:
    name = sop_class.name if sop_class else "the SOP class"
    return f"it does not accept {name}: change the destination's outputs or its own settings"


def echo(settings: Settings, destination: Destination) -> None:
    with associate(settings, destination, [build_context(Verification)]) as association:
        if association.send_c_echo().get("Status") != 0:
            raise PeerError("it did not answer C-ECHO with success")


def store(settings: Settings, destination: Destination, objects: Sequence[Dataset]) -> Iterator[str]:
    """Yield the UID of each object that is stored. One that is refused does not keep the others back."""
    classes = dict.fromkeys(dataset.SOPClassUID for dataset in objects)
    problems = []
    with associate(
        settings, destination, [build_context(sop_class, UNCOMPRESSED) for sop_class in classes]
    ) as association:
        accepted = {context.abstract_syntax for context in association.accepted_contexts}
        for dataset in objects:
            if dataset.SOPClassUID not in accepted:
                problems.append(_refusal(dataset.SOPClassUID))
            elif not association.is_established or (status := association.send_c_store(dataset).get("Status")) is None:
                raise PeerError("it did not answer C-STORE")
            elif status == DUPLICATE or code_to_category(status) in ("Success", "Warning"):
                yield dataset.SOPInstanceUID
            else:
                problems.append(f"it answered C-STORE with status {status:04X}")
    if problems:
        raise PeerError(problems[0])
