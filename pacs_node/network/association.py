"""Opening an association with a configured peer."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydicom import uid
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext

from ..errors import PeerError
from ..settings import Destination, Settings
from .streaming import RequestingAE


@contextmanager
def associate(
    settings: Settings, peer: Destination, contexts: list[PresentationContext], **options: Any
) -> Iterator[Association]:
    """An established association, on which connecting and each answer have a deadline."""
    assert peer.aet and peer.host and peer.port
    ae = RequestingAE(settings.aet)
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
            raise PeerError(refusal_of(association.rejected_contexts[0].abstract_syntax))
        raise PeerError(f"no {'TLS ' if peer.tls else ''}association could be made with {peer.host}:{peer.port}")
    try:
        yield association
    finally:
        association.release()


def refusal_of(sop_class: uid.UID | None) -> str:
    """What to tell the administrator of a peer that does not accept a class."""
    name = sop_class.name if sop_class else "the SOP class"
    return f"it does not accept {name}: change the destination's outputs or its own settings"
