"""DICOMweb destinations: STOW-RS (PS3.18 10.5)."""

import asyncio
import json
import ssl
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from xml.etree import ElementTree

import aiohttp
import certifi
from pydicom import Dataset

from monai_bundle.interface import derived_uid

from ..errors import PeerError
from ..report.objects import encode
from ..settings import Destination, Settings

STORE_STATUSES = (200, 202, 409)
"""All, some and none stored. Each comes with a body that says which."""
STORED, FAILED, INSTANCE_UID, FAILURE_REASON = "00081199", "00081198", "00081155", "00081197"
ALREADY_STORED = (0x0111, 0xB00E)
"""Duplicate SOP instance, and the code that Azure's service has for it."""
MAX_ANSWER_BYTES = 1 << 20
Listed = dict[str, list[dict[str, str]]]
"""The first value of each element, for each item of each sequence, by their tags."""


def echo(settings: Settings, destination: Destination) -> None:
    """DICOMweb has no echo, so search for a study that does not exist."""
    status, _, _ = _request(settings, destination, "GET", params={"StudyInstanceUID": derived_uid("echo")})
    if status not in (200, 204):
        raise PeerError(f"it answered with HTTP status {status}")


def store(
    settings: Settings, destination: Destination, objects: Sequence[Dataset], gate: Callable[[], None]
) -> Iterator[str]:
    """Yield the UID of each object that the destination now has. ``gate`` raises to keep them from leaving."""
    body = aiohttp.MultipartWriter("related")
    body.headers["Content-Type"] = f'multipart/related; type="application/dicom"; boundary={body.boundary}'
    for dataset in objects:
        body.append(encode(dataset), {"Content-Type": "application/dicom"})
    status, media_type, answer = _request(settings, destination, "POST", gate, data=body)
    if status not in STORE_STATUSES:
        raise PeerError(f"it answered with HTTP status {status}")
    listed = _read_answer(media_type, answer)
    if listed is None:  # a bare 200 might be a proxy's login page
        raise PeerError(f"its answer, with HTTP status {status}, does not list what it stored")
    uids = [dataset.SOPInstanceUID for dataset in objects]
    failures = {item.get(INSTANCE_UID): int(item.get(FAILURE_REASON, 0)) for item in listed.get(FAILED, [])}
    stored = {item.get(INSTANCE_UID) for item in listed.get(STORED, [])}
    if status == 200 and not failures and not stored and media_type.startswith("application/dicom"):
        stored = set(uids)
    stored |= {uid for uid, reason in failures.items() if reason in ALREADY_STORED}
    yield from (uid for uid in uids if uid in stored)
    if left := [uid for uid in uids if uid not in stored]:
        reason = failures.get(left[0])
        raise PeerError(f"it failed with reason {reason:04X}" if reason else "its answer does not list every object")


def _read_answer(media_type: str, answer: bytes) -> Listed | None:
    """The Store Instances Response, in DICOM's JSON or XML model. None if it is neither."""
    try:
        if media_type.endswith("json"):
            parsed = json.loads(answer)
            dataset = parsed[0] if isinstance(parsed, list) else parsed
            return {tag: list(map(_json_item, dataset.get(tag, {}).get("Value", []))) for tag in (STORED, FAILED)}
        if media_type.endswith("xml"):
            root = ElementTree.fromstring(answer)
            return {
                tag: list(map(_xml_item, root.iterfind(f"{{*}}DicomAttribute[@tag='{tag}']/{{*}}Item")))
                for tag in (STORED, FAILED)
            }
    except (ValueError, LookupError, AttributeError, TypeError, ElementTree.ParseError):
        pass
    return None


def _json_item(item: dict[str, Any]) -> dict[str, str]:
    return {tag: str(element["Value"][0]) for tag, element in item.items() if element.get("Value")}


def _xml_item(item: ElementTree.Element) -> dict[str, str]:
    values = {element.get("tag", ""): element.findtext("{*}Value") for element in item}
    return {tag: value.strip() for tag, value in values.items() if value}


def _request(
    settings: Settings, destination: Destination, method: str, gate: Callable[[], None] = lambda: None, **content: Any
) -> tuple[int, str, bytes]:
    """The status, media type and body of the answer, all within one deadline. There is no proxy and no redirect."""
    tls = ssl.create_default_context(cafile=settings.tls.authorities or certifi.where())
    if settings.tls.certificate:
        tls.load_cert_chain(settings.tls.certificate, settings.tls.key)
    headers = {"Accept": "application/dicom+json"}
    if destination.token:
        headers["Authorization"] = f"Bearer {destination.token.get_secret_value()}"

    async def pass_gate(*_: object) -> None:
        gate()

    async def exchange() -> tuple[int, str, bytes]:
        trace = aiohttp.TraceConfig()
        trace.on_connection_create_end.append(pass_gate)
        timeout = aiohttp.ClientTimeout(total=2 * seconds, connect=seconds, sock_read=seconds)
        url = f"{str(destination.url).rstrip('/')}/studies"
        async with (
            aiohttp.ClientSession(timeout=timeout, headers=headers, trace_configs=[trace]) as session,
            session.request(method, url, ssl=tls, allow_redirects=False, **content) as response,
        ):
            body = b""
            while len(body) <= MAX_ANSWER_BYTES and (chunk := await response.content.readany()):
                body += chunk
            return response.status, response.content_type, body

    seconds = settings.delivery.timeout_seconds
    try:
        return asyncio.run(exchange())
    except aiohttp.ClientSSLError:
        raise PeerError("TLS failed: check its certificate against tls.authorities") from None
    except TimeoutError:
        raise PeerError("it did not answer in time") from None
    except aiohttp.ClientError as error:
        raise PeerError(f"the request failed ({type(error).__name__})") from None
