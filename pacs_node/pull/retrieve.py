"""Retrieving a study's MR series into the spool, with C-GET or C-MOVE."""

from collections.abc import Iterable

from pydicom import Dataset, uid
from pynetdicom import build_context, build_role, evt
from pynetdicom.sop_class import StudyRootQueryRetrieveInformationModelGet as GET  # type: ignore[attr-defined]
from pynetdicom.sop_class import StudyRootQueryRetrieveInformationModelMove as MOVE  # type: ignore[attr-defined]

from monai_bundle.scripts.volumes.instances import MR_IMAGE_CLASSES
from monai_bundle.scripts.volumes.stored import DECODERS

from ..deliver.dimse import PeerError, associate
from ..settings import Destination, Settings
from ..spool.senders import PULL
from ..spool.upload import Intake, Origin, Upload
from .query import find_mr_series

RETRIEVAL_SECONDS = 600
CLASSES_IN_MR_SERIES = (
    *MR_IMAGE_CLASSES,
    uid.EnhancedMRColorImageStorage,
    uid.MRSpectroscopyStorage,
    uid.RawDataStorage,
    uid.SecondaryCaptureImageStorage,
    uid.GrayscaleSoftcopyPresentationStateStorage,
    uid.EnhancedSRStorage,
)


def retrieve(settings: Settings, intake: Intake, pacs: Destination, study_uid: str, move: bool) -> None:
    def store(event: evt.Event) -> int:
        upload = Upload(intake, Origin(PULL, pacs.aet or "", pacs.host or ""))
        upload.write(event.encoded_dataset())
        return upload.finish().code

    identifiers = [_identifier(study_uid, series_uid) for series_uid in find_mr_series(settings, pacs, study_uid)]
    if not identifiers:
        raise PeerError("it lists no MR series in the study")
    if move:
        with associate(settings, pacs, [build_context(MOVE)]) as association:
            association.dimse_timeout = association.network_timeout = RETRIEVAL_SECONDS
            for identifier in identifiers:
                _check(association.send_c_move(identifier, settings.aet, MOVE), f"check that it knows {settings.aet}")
        return
    # One context for each syntax lets the PACS send each file as it is stored.
    contexts = [
        build_context(GET),
        *(build_context(sop, syntax) for sop in CLASSES_IN_MR_SERIES for syntax in DECODERS),
    ]
    roles = [build_role(sop_class, scp_role=True) for sop_class in CLASSES_IN_MR_SERIES]
    with associate(settings, pacs, contexts, ext_neg=roles, evt_handlers=[(evt.EVT_C_STORE, store)]) as association:
        if all(context.abstract_syntax != GET for context in association.accepted_contexts):
            raise PeerError("it does not offer C-GET: try --move")
        association.dimse_timeout = association.network_timeout = RETRIEVAL_SECONDS
        for identifier in identifiers:
            _check(association.send_c_get(identifier, GET), "try --move")


def _identifier(study_uid: str, series_uid: str) -> Dataset:
    identifier = Dataset()
    identifier.QueryRetrieveLevel, identifier.StudyInstanceUID, identifier.SeriesInstanceUID = (
        "SERIES",
        study_uid,
        series_uid,
    )
    return identifier


def _check(responses: Iterable[tuple[Dataset, Dataset | None]], advice: str) -> None:
    *_, (final, _failed) = responses
    if final.get("Status") != 0:
        raise PeerError(f"it did not send a whole series: {advice}")
