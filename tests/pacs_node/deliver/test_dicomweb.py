"""The answers of STOW-RS servers."""

import json
import threading
from contextlib import contextmanager, nullcontext
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pacs_node.deliver.attempt import HeldBackError
from pacs_node.deliver.dicomweb import store
from pacs_node.errors import PeerError
from pacs_node.settings import Destination, Settings
from tests.studies import healthy

OBJECTS = healthy()[:2]
FIRST, SECOND = (image.SOPInstanceUID for image in OBJECTS)


def as_json(stored=(), failed=()):
    def item(uid, reason=None):
        return {"00081155": {"vr": "UI", "Value": [uid]}} | (
            {"00081197": {"vr": "US", "Value": [reason]}} if reason else {}
        )

    sequences = {"00081199": [item(uid) for uid in stored], "00081198": [item(*failure) for failure in failed]}
    return json.dumps({tag: {"vr": "SQ", "Value": items} for tag, items in sequences.items() if items})


def as_xml(stored):
    item = (
        '<Item number="1"><DicomAttribute tag="00081155" vr="UI"><Value number="1">{}</Value></DicomAttribute></Item>'
    )
    items = "".join(map(item.format, stored))
    namespace = "http://dicom.nema.org/PS3.19/models/NativeDICOM"
    sequence = f'<DicomAttribute tag="00081199" vr="SQ">{items}</DicomAttribute>'
    return f'<NativeDicomModel xmlns="{namespace}">{sequence}</NativeDicomModel>'


@contextmanager
def answering(status, media_type, body):
    requests = []

    class Answer(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(status)
            self.send_header("Content-Type", media_type)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield Destination(name="web", url=f"http://127.0.0.1:{server.server_port}"), requests


JSON = "application/dicom+json"


@pytest.mark.parametrize(
    ("status", "media_type", "body", "stored", "error"),
    [
        (200, f"{JSON}; charset=utf-8", as_json([FIRST, SECOND]), [FIRST, SECOND], None),
        (200, "application/json", f"[{as_json([FIRST, SECOND])}]", [FIRST, SECOND], None),
        (200, "application/dicom+xml; charset=UTF-8", as_xml([FIRST, SECOND]), [FIRST, SECOND], None),
        (200, JSON, "{}", [FIRST, SECOND], None),
        (202, JSON, as_json([FIRST], [(SECOND, 0x0111)]), [FIRST, SECOND], None),
        (409, JSON, as_json(failed=[(FIRST, 0x0111), (SECOND, 0xB00E)]), [FIRST, SECOND], None),
        (202, JSON, as_json([FIRST], [(SECOND, 0xA700)]), [FIRST], "reason A700"),
        (409, JSON, as_json(failed=[(FIRST, 0x0122), (SECOND, 0x0122)]), [], "reason 0122"),
        (409, "text/plain", "Conflict", [], "does not list"),
        (200, "text/html", "<h1>Log in</h1>", [], "does not list"),
        (200, "application/json", '{"login": "needed"}', [], "does not list"),
        (307, JSON, "", [], "307"),
        (401, JSON, "", [], "401"),
    ],
)
def test_the_body_says_what_is_stored(status, media_type, body, stored, error):
    found = []
    with (
        answering(status, media_type, body) as (destination, _),
        pytest.raises(PeerError, match=error) if error else nullcontext(),
    ):
        found.extend(store(Settings(), destination, OBJECTS, lambda: None))
    assert found == stored


def test_nothing_is_posted_past_a_closed_gate():
    def gate():
        raise HeldBackError

    with answering(200, JSON, "{}") as (destination, requests), pytest.raises(HeldBackError):
        list(store(Settings(), destination, OBJECTS, gate))
    assert requests == []
