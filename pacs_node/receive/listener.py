"""The storage SCP: who may connect, and what they may send."""

import ssl
import threading
import time
from ipaddress import IPv6Address, ip_address
from typing import Self, cast

from pydicom import Dataset
from pynetdicom import AE, AllStoragePresentationContexts, _config, evt
from pynetdicom.association import Association
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from monai_bundle.interface import DECODERS, PRIVATE_CLASSES, text

from ..errors import UserError
from ..logs import warn_once_a_minute
from ..network.streaming import MAX_PDU_BYTES, StreamingDimse, StreamingServer, WaitingSocket
from ..settings import Sender, Settings
from ..spool.entries import ANYONE, PULL
from ..spool.layout import Spool
from .upload import Intake, Origin, Upload

STANDARD_CLASSES = (str(context.abstract_syntax) for context in AllStoragePresentationContexts)
SOP_CLASSES = (Verification, *STANDARD_CLASSES, *PRIVATE_CLASSES)
EVICTABLE_AFTER_SECONDS = 2.0
DRAIN_SECONDS = 20.0
CONNECTIONS_PER_ASSOCIATION = 4
UNKNOWN_CALLING_TITLE, UNKNOWN_CALLED_TITLE, LIMIT_EXCEEDED = (1, 1, 3), (1, 1, 7), (2, 3, 2)
"""Result, source and reason of an A-ASSOCIATE-RJ (PS3.8 9.3.4)."""


class Listener:
    def __init__(self, settings: Settings, spool: Spool) -> None:
        self.settings, self.spool = settings, spool
        self.intake = Intake(spool, settings.limits)
        self._admitted: list[Association] = []
        self._admitting = threading.Lock()
        _config.LOG_HANDLER_LEVEL = "none"
        ae = AE(settings.aet)
        ae.maximum_pdu_size = MAX_PDU_BYTES
        ae.maximum_associations = 1 << 16  # _make_room enforces the limit
        ae.network_timeout = settings.limits.idle_seconds
        ae.acse_timeout = 15
        for sop_class in SOP_CLASSES:
            ae.add_supported_context(sop_class, list(DECODERS))
        address = (settings.listen_address, settings.port)
        tls = settings.tls.context(ssl.Purpose.CLIENT_AUTH) if settings.tls.listen else None
        try:
            self.server = StreamingServer(
                ae, address, [(evt.EVT_REQUESTED, self._admit)], self._open_upload, self._allows_connection, tls
            )
        except OSError as error:
            raise UserError(
                f"Cannot listen on {address[0]}:{address[1]}: {error.strerror}. Choose another --port."
            ) from None

    def __enter__(self) -> Self:
        threading.Thread(target=self.server.serve_forever, args=(0.1,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        """Take no new association, and give the busy ones a while to finish."""
        self.server.shutdown()
        deadline = time.monotonic() + DRAIN_SECONDS
        while associations := self.server.active_associations:
            for association in associations:
                if _idle_seconds(association) > 1 or time.monotonic() > deadline:
                    cast(WaitingSocket, association.dul.socket).hang_up()
            associations[0].join(0.1)
        self.intake.write_refusals()

    def _senders_at(self, address: str) -> list[Sender]:
        peer = ip_address(address)
        peer = (peer.ipv4_mapped or peer) if isinstance(peer, IPv6Address) else peer
        return [sender for sender in self.settings.senders if peer in sender.address]

    def _allows_connection(self, address: str) -> bool:
        """A stranger is dropped before a byte is read. This machine gets far enough to be told why it is rejected."""
        if self.settings.senders and not self._senders_at(address) and not ip_address(address).is_loopback:
            warn_once_a_minute(f"Refused a connection from {address}, which no entry in senders has.")
            return False
        if len(self.server.connections) >= CONNECTIONS_PER_ASSOCIATION * self.settings.limits.associations:
            silent = [a for a in self.server.active_associations if not a.is_established]
            if not _evict_idlest(silent):
                warn_once_a_minute("Refused a connection: too many are open.")
                return False
        return True

    def _sender_key(self, aet: str, address: str) -> str | None:
        if not self.settings.senders:
            return ANYONE
        return next((sender.key for sender in self._senders_at(address) if sender.aet == aet), None)

    def _admit(self, event: evt.Event) -> None:
        association = event.assoc
        request, address = association.requestor.primitive, association.requestor.address
        assert request
        calling, called = request.calling_ae_title.strip(), request.called_ae_title.strip()
        if self._sender_key(calling, address) is None:
            rejection, why = UNKNOWN_CALLING_TITLE, "no entry in senders has this AE title and address"
        elif called != self.settings.aet:
            rejection, why = UNKNOWN_CALLED_TITLE, f"it called {called!r}, and this node is {self.settings.aet!r}"
        elif not self._make_room(association):
            rejection, why = LIMIT_EXCEEDED, f"all {self.settings.limits.associations} associations are busy"
        else:
            return
        # pynetdicom would go on to accept if this handler raised, so the rejection comes first.
        association.acse.send_reject(*rejection)
        association.kill()
        warn_once_a_minute(f"Rejected {calling!r} at {address}: {why}.")
        self.spool.audit("rejected", aet=calling, address=address, reason=why)

    def _make_room(self, newcomer: Association) -> bool:
        with self._admitting:
            self._admitted = [association for association in self._admitted if association.is_alive()]
            if len(self._admitted) >= self.settings.limits.associations:
                between_objects = [a for a in self._admitted if not cast(StreamingDimse, a.dimse).sink]
                evicted = _evict_idlest(between_objects) or _evict_idlest(self._admitted)
                if not evicted:
                    return False
                self._admitted.remove(evicted)
            self._admitted.append(newcomer)
        return True

    def _open_upload(self, association: Association, command: Dataset) -> Upload:
        aet, address = association.requestor.ae_title.strip(), association.requestor.address
        sender = self._sender_key(aet, address)
        if sender is None:
            raise PermissionError
        pulled = text(command, "MoveOriginatorApplicationEntityTitle") == self.settings.aet
        return Upload(self.intake, Origin(PULL if pulled else sender, aet, address))


def _idle_seconds(association: Association) -> float:
    return time.monotonic() - cast(WaitingSocket, association.dul.socket).last_heard


def _evict_idlest(associations: list[Association]) -> Association | None:
    idlest = max(associations, key=_idle_seconds, default=None)
    if idlest is None or _idle_seconds(idlest) < EVICTABLE_AFTER_SECONDS:
        return None
    cast(WaitingSocket, idlest.dul.socket).hang_up()
    return idlest
