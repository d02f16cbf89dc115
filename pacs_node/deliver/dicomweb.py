"""DICOMweb destinations: STOW-RS."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import requests
from dicomweb_client import DICOMwebClient
from pydicom import Dataset

from ..digests import derived_uid
from ..settings import Destination, Settings
from .dimse import DUPLICATE, PeerError


@contextmanager
def _client(settings: Settings, destination: Destination) -> Iterator[DICOMwebClient]:
    with requests.Session() as session:
        # No proxy from the environment and no redirect: reports go to the configured peer and nowhere else.
        session.trust_env, session.max_redirects = False, 0
        tls = settings.tls
        session.verify = str(tls.authorities) if tls.authorities else True
        session.cert = (str(tls.certificate), str(tls.key)) if tls.certificate else None
        token = destination.token
        client = DICOMwebClient(
            str(destination.url).rstrip("/"),
            session,
            headers={"Authorization": f"Bearer {token.get_secret_value()}"} if token else None,
            timeout=settings.delivery.timeout_seconds,
        )
        client.set_http_retry_params(retry=False)
        try:
            yield client
        except requests.HTTPError as error:
            raise PeerError(f"it answered with HTTP status {getattr(error.response, 'status_code', '?')}") from None
        except requests.exceptions.SSLError:
            raise PeerError("TLS failed: check its certificate against tls.authorities") from None
        except (requests.RequestException, ValueError, KeyError) as error:
            raise PeerError(f"the request failed ({type(error).__name__})") from None


def echo(settings: Settings, destination: Destination) -> None:
    """DICOMweb has no echo, so search for a study that does not exist."""
    with _client(settings, destination) as client:
        client.search_for_studies(search_filters={"StudyInstanceUID": derived_uid("echo")})


def store(settings: Settings, destination: Destination, objects: Sequence[Dataset]) -> Iterator[str]:
    """Yield the UID of each object that the answer lists as stored. A bare 200 might be a proxy's login page."""
    with _client(settings, destination) as client:
        answer = client.store_instances(objects)
    duplicates = [item for item in answer.get("FailedSOPSequence", []) if item.get("FailureReason") == DUPLICATE]
    stored = {item.get("ReferencedSOPInstanceUID") for item in (*answer.get("ReferencedSOPSequence", []), *duplicates)}
    yield from (dataset.SOPInstanceUID for dataset in objects if dataset.SOPInstanceUID in stored)
    if any(dataset.SOPInstanceUID not in stored for dataset in objects):
        raise PeerError("its answer does not list every object as stored")
