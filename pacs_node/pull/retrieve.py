"""Retrieving a study's MR series into the spool, with C-GET or C-MOVE."""

from collections.abc import Iterable

from pydicom import Dataset, uid
from pynetdicom import build_context, build_role, evt
from pynetdicom.sop_class import StudyRootQueryRetrieveInformationModelGet as GET  # type: ignore[attr-defined]
from pynetdicom.sop_class import StudyRootQueryRetrieveInformationModelMove as MOVE  # type: ignore[attr-defined]
from pynetdicom.status import code_to_category

from monai_bundle.interface import DECODERS, PIXEL_CLASSES, PRIVATE_CLASSES, text

from ..errors import PeerError
from ..network.association import associate
from ..network.streaming import take_every_store
from ..receive.upload import Intake, Origin, Upload
from ..settings import Destination, Settings
from ..spool.entries import PULL, PULL_FAILED, study_key
from .query import find_mr_series

RETRIEVAL_SECONDS = 600
USUALLY_COMPRESSED = (*PIXEL_CLASSES[:3], uid.SecondaryCaptureImageStorage)
"""One context for each syntax lets the PACS send these as they are stored. An association has room for 128."""
CLASSES_IN_MR_SERIES = (
    *PIXEL_CLASSES,
    uid.MRSpectroscopyStorage,
    uid.RawDataStorage,
    uid.GrayscaleSoftcopyPresentationStateStorage,
    uid.BasicTextSRStorage,
    uid.EnhancedSRStorage,
    uid.ComprehensiveSRStorage,
    uid.KeyObjectSelectionDocumentStorage,
    uid.SegmentationStorage,
    uid.EncapsulatedPDFStorage,
    *PRIVATE_CLASSES,
)


def retrieve(settings: Settings, intake: Intake, pacs: Destination, study: Dataset, move: bool, kind: str) -> None:
    """Fetch all that can be fetched, and have the study closed. Unless that is all of it, it gets no negative."""
    study_uid = text(study, "StudyInstanceUID")
    series_uids = find_mr_series(settings, pacs, study)
    if series_uids == []:
        raise PeerError("it lists no MR series in the study")
    identifiers = [_identifier(study_uid, series_uid) for series_uid in series_uids or [None]]  # type: ignore[list-item]
    spool, key = intake.spool, study_key(study_uid)
    spool.write(spool.inbox / key / f"all-{PULL}-0.pull", b"")
    try:
        failed = _move(settings, pacs, identifiers) if move else _get(settings, intake, pacs, identifiers)
        if failed:
            advice = f"check that it knows {settings.aet}" if move else "try --move"
            raise PeerError(f"it did not send all of {failed} series: {advice}")
    except PeerError:
        spool.request(key, PULL_FAILED)
        raise
    spool.request(key, kind)


def _move(settings: Settings, pacs: Destination, identifiers: list[Dataset]) -> int:
    with associate(settings, pacs, [build_context(MOVE)]) as association:
        association.dimse_timeout = association.network_timeout = RETRIEVAL_SECONDS
        return sum(
            not association.is_established or _has_failed(association.send_c_move(identifier, settings.aet, MOVE))
            for identifier in identifiers
        )


def _get(settings: Settings, intake: Intake, pacs: Destination, identifiers: list[Dataset]) -> int:
    def store(event: evt.Event) -> int:
        upload = Upload(intake, Origin(PULL, pacs.aet or "", pacs.host or ""))
        upload.write(event.encoded_dataset())
        return upload.finish().code

    contexts = [
        build_context(GET),
        *(build_context(sop, syntax) for sop in USUALLY_COMPRESSED for syntax in DECODERS),
        *(build_context(sop, list(DECODERS)) for sop in CLASSES_IN_MR_SERIES if sop not in USUALLY_COMPRESSED),
    ]
    roles = [build_role(sop_class, scp_role=True) for sop_class in CLASSES_IN_MR_SERIES]
    with associate(settings, pacs, contexts, ext_neg=roles, evt_handlers=[(evt.EVT_C_STORE, store)]) as association:
        if all(context.abstract_syntax != GET for context in association.accepted_contexts):
            raise PeerError("it does not offer C-GET: try --move")
        take_every_store(association)
        association.dimse_timeout = association.network_timeout = RETRIEVAL_SECONDS
        return sum(
            not association.is_established or _has_failed(association.send_c_get(identifier, GET))
            for identifier in identifiers
        )


def _identifier(study_uid: str, series_uid: str | None) -> Dataset:
    identifier = Dataset()
    identifier.QueryRetrieveLevel, identifier.StudyInstanceUID = "SERIES" if series_uid else "STUDY", study_uid
    if series_uid:
        identifier.SeriesInstanceUID = series_uid
    return identifier


def _has_failed(responses: Iterable[tuple[Dataset, Dataset | None]]) -> bool:
    """The counts of sub-operations decide (PS3.4 C.4.3.1.4). A warning alone leaves nothing out."""
    *_, (final, _failed) = responses
    if "Status" not in final or code_to_category(final.Status) not in ("Success", "Warning"):
        return True
    if final.Status and "NumberOfFailedSuboperations" not in final:
        return True
    return bool(final.get("NumberOfFailedSuboperations") or final.get("NumberOfRemainingSuboperations"))
