"""The only module that reaches into pynetdicom, whose version is pinned for it.

pynetdicom holds each object in memory or in the system's temp directory, accepts PDUs of any length, polls every
millisecond and shakes hands for TLS in the thread that accepts. These subclasses stream objects to a sink, bound what
is read, wait instead of polling, and keep a silent peer from holding up the others.
"""

import select
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from pydicom import Dataset
from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import C_STORE_RQ, C_STORE_RSP
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.pdu_primitives import P_DATA
from pynetdicom.presentation import PresentationContext
from pynetdicom.transport import AssociationSocket, RequestHandler, ThreadedAssociationServer

from monai_bundle.interface import text, values

from ..logs import warn_once_a_minute
from .encoding import file_header, store_response

MAX_PDU_BYTES = 1 << 20
MAX_COMMAND_BYTES = 1 << 16
MAX_UID_CHARACTERS = 64
HANDSHAKE_SECONDS = 15
WAIT_SECONDS = 0.2
INVALID_PDU = "Evt19"
WAITING_FOR_PEER = ("Sta2", "Sta6")
"""The states of PS3.8 9.2 in which nothing happens until the peer sends."""


@dataclass(frozen=True)
class Status:
    code: int
    comment: str = ""


class Sink(Protocol):
    """Takes the bytes of one object as they come."""

    @property
    def is_endless(self) -> bool: ...

    def write(self, data: bytes | memoryview) -> None: ...

    def finish(self) -> Status: ...

    def abandon(self) -> None: ...


OpenSink = Callable[[Association, Dataset], Sink]


class WaitingSocket(AssociationSocket):
    def __init__(self, assoc: Association, client_socket: socket.socket) -> None:
        self.last_heard = time.monotonic()
        super().__init__(assoc, client_socket)

    @property
    def ready(self) -> bool:
        dul, connection = self.assoc.dul, self.socket
        if connection is None or not self._is_connected:
            return False
        if isinstance(connection, ssl.SSLSocket) and connection.pending():
            return True
        idle = dul.state_machine.current_state in WAITING_FOR_PEER and dul.event_queue.empty()
        try:
            return bool(select.select([connection], [], [], WAIT_SECONDS if idle else 0)[0])
        except (OSError, ValueError):
            return super().ready

    def recv(self, nr_bytes: int) -> bytearray:
        if nr_bytes > 2 * MAX_PDU_BYTES:
            raise OSError("The PDU is far longer than was agreed.")
        assert self.socket
        data = bytearray(nr_bytes)
        filled = 0
        while filled < nr_bytes and (count := self.socket.recv_into(memoryview(data)[filled:])):
            filled += count
            self.last_heard = time.monotonic()
            if hasattr(socket, "TCP_QUICKACK"):  # or a sender with Nagle's algorithm stalls 40 ms an image
                self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return data if filled == nr_bytes else data[:filled]

    def hang_up(self) -> None:
        """End the connection from any thread."""
        with suppress(OSError, AttributeError):
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)  # type: ignore[arg-type]


class StreamingDimse(DIMSEServiceProvider):
    """Serves each request in the thread that reads it, so a sender can never run ahead of the disk."""

    def __init__(self, assoc: Association, open_sink: OpenSink) -> None:
        super().__init__(assoc)
        self.open_sink = open_sink
        self.sink: Sink | None = None

    def receive_primitive(self, primitive: P_DATA) -> None:
        try:
            for context_id, fragment in primitive.presentation_data_value_list:
                if fragment[0] & 1:
                    self._receive_command(context_id, fragment)
                else:
                    self._receive_data(fragment)
        except Exception as error:  # anything a peer sends must end only its own association
            warn_once_a_minute(f"Aborted an association from {self.assoc.requestor.address}: {type(error).__name__}.")
            self.abandon()
            self.dul.event_queue.put(INVALID_PDU)

    def abandon(self) -> None:
        if self.sink:
            self.sink.abandon()
        self.sink = self.message = None

    def get_msg(self, block: bool = False) -> Any:
        """Nothing is left for the association's own thread but a release or an abort, so it waits for those."""
        notices = self.dul.to_user_queue
        with notices.not_empty:
            notices.not_empty.wait_for(lambda: notices.queue, WAIT_SECONDS)
        return None, None

    def _receive_command(self, context_id: int, fragment: bytes) -> None:
        if self.sink or (self.message and self.message.encoded_command_set.tell() > MAX_COMMAND_BYTES):
            raise ValueError("The command is out of place or too long.")
        super().receive_primitive(_p_data(context_id, fragment))
        while not self.msg_queue.empty():
            _, request = self.msg_queue.get()
            if request is None or isinstance(request, C_STORE):
                raise ValueError("A C-STORE has no data set.")
            self.assoc._serve_request(request, context_id)
        if isinstance(self.message, C_STORE_RQ):
            command = self.message.command_set
            sop_class_uid, sop_instance_uid = _affected(command)
            syntax = self.assoc._accepted_cx[context_id].transfer_syntax[0]
            self.sink = self.open_sink(self.assoc, command)
            self.sink.write(file_header(sop_class_uid, sop_instance_uid or "0", syntax))

    def _receive_data(self, fragment: bytes) -> None:
        if not self.sink or not self.message or self.sink.is_endless:
            raise ValueError("The data set is out of place or too long.")
        self.sink.write(memoryview(fragment)[1:])
        if not fragment[0] & 2:
            return
        status, command, context_id = self.sink.finish(), self.message.command_set, self.message.context_id
        self.sink = self.message = None
        response = store_response(*_affected(command), values(command, "MessageID")[0], status.code, status.comment)
        assert context_id is not None
        pieces = list(C_STORE_RSP._generate_pdv_fragments(response, self.maximum_pdu_size))
        for index, piece in enumerate(pieces, 1):
            self.dul.send_pdu(_p_data(context_id, (b"\3" if index == len(pieces) else b"\1") + piece))


def _affected(command: Dataset) -> tuple[str, str]:
    """The SOP class and instance. The latter is optional in a response, and a malformed one is no reason to fail."""
    sop_class_uid, sop_instance_uid = text(command, "AffectedSOPClassUID"), text(command, "AffectedSOPInstanceUID")
    if not 0 < len(sop_class_uid) <= MAX_UID_CHARACTERS:
        raise ValueError("A C-STORE names no SOP class.")
    return sop_class_uid, sop_instance_uid if len(sop_instance_uid) <= MAX_UID_CHARACTERS else ""


def _p_data(context_id: int, fragment: bytes) -> P_DATA:
    primitive = P_DATA()
    primitive.presentation_data_value_list.append((context_id, fragment))
    return primitive


class RequestingDimse(DIMSEServiceProvider):
    """For associations that we open. On a busy machine, pynetdicom's reactor can take a response away from the
    caller that waits for it, who then times out. We serve no requests there, so the reactor gets nothing."""

    def get_msg(self, block: bool = False) -> Any:
        return super().get_msg(block) if block else (None, None)


class DeadlineSocket(AssociationSocket):
    """pynetdicom waits for ever for the rest of a PDU, and to send one. Here each ends at the network time-out."""

    def send(self, bytestream: bytes) -> None:
        with suppress(OSError, AttributeError):  # the peer may have hung up already
            self.socket.settimeout(self.assoc.network_timeout)  # type: ignore[union-attr]
            # With Nagle's algorithm, each object would stall for 40 ms.
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[union-attr]
        super().send(bytestream)

    def recv(self, nr_bytes: int) -> bytearray:
        connection, data = self.socket, bytearray()
        deadline = time.monotonic() + (self.assoc.network_timeout or HANDSHAKE_SECONDS)
        while connection and len(data) < nr_bytes:
            if (left_seconds := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            connection.settimeout(left_seconds)
            if not (chunk := connection.recv(min(nr_bytes - len(data), MAX_PDU_BYTES))):
                break
            data += chunk
        return data


class RequestingAE(AE):
    def _create_socket(self, assoc: Association, address: Any, tls_args: Any) -> AssociationSocket:
        assoc.dimse = RequestingDimse(assoc)
        connection = DeadlineSocket(assoc, address=address)
        connection.tls_args = tls_args
        return connection


def take_every_store(association: Association) -> None:
    """During a C-GET, Orthanc sends objects of private classes without having agreed to our role for them."""
    for context in association.accepted_contexts:
        context._as_scp = True


class SharedContexts(list[PresentationContext]):
    """pynetdicom copies every context for every connection, though negotiation only reads them."""

    def __deepcopy__(self, memo: object) -> list[PresentationContext]:
        return list(self)


class StreamingHandler(RequestHandler):
    server: "StreamingServer"

    def handle(self) -> None:
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.request.settimeout(HANDSHAKE_SECONDS)
        if self.server.tls:
            try:
                self.request = self.server.tls.wrap_socket(self.request, server_side=True)
            except OSError as error:
                if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
                    warn_once_a_minute(f"TLS with {self.client_address[0]} failed: {error.reason}.")
                return
        assoc = self._create_association()
        assoc.dimse = dimse = StreamingDimse(assoc, self.server.open_sink)
        assoc.dul.event_queue.queue.clear()  # the socket announces its connection, and the new one will again
        assoc.dul.socket = WaitingSocket(assoc, self.request)
        assoc.bind(evt.EVT_ESTABLISHED, lambda _: self.request.settimeout(self.ae.network_timeout))
        assoc.bind(evt.EVT_CONN_CLOSE, _stop_waiting_for_request)
        try:
            assoc.start()
            assoc.join()
        finally:
            dimse.abandon()
            self.request.close()


def _stop_waiting_for_request(event: evt.Event) -> None:
    if event.assoc.requestor.primitive is None:
        event.assoc.dul.to_user_queue.put(None)  # type: ignore[arg-type]


class StreamingServer(ThreadedAssociationServer):
    request_queue_size = 128
    daemon_threads = True

    def __init__(
        self,
        ae: AE,
        address: tuple[str, int],
        handlers: list[Any],
        open_sink: OpenSink,
        allows_connection: Callable[[str], bool],
        tls: ssl.SSLContext | None,
    ) -> None:
        self.open_sink, self.allows_connection, self.tls = open_sink, allows_connection, tls
        self.connections: set[object] = set()
        contexts = SharedContexts(ae.supported_contexts)
        super().__init__(ae, address, ae.ae_title, contexts, evt_handlers=handlers, request_handler=StreamingHandler)
        ae._servers.append(self)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if not self.allows_connection(client_address[0]):
            return False
        self.connections.add(request)
        return True

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self.connections.discard(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        warn_once_a_minute(f"A connection from {client_address[0]} failed before its association began.")
