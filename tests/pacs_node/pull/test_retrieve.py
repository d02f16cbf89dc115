"""A PACS that sends only some of a study."""

import pytest
from pydicom import Dataset
from pynetdicom import AE, StoragePresentationContexts, evt

from pacs_node.errors import PeerError
from pacs_node.pull.query import FIND
from pacs_node.pull.retrieve import GET, retrieve
from pacs_node.settings import Destination
from pacs_node.spool.entries import PULL
from tests.studies import changed, healthy, localizer


def test_failed_sub_operations_abandon_no_other_series_and_preclude_a_negative_until_all_is_fetched(bench):
    stored = [localizer(), healthy()]
    unsendable = changed(stored[0][:1], SOPClassUID="1.2.3.4")

    def find(_):
        for images in stored:
            match = Dataset()
            match.SeriesInstanceUID, match.Modality = images[0].SeriesInstanceUID, "MR"
            yield 0xFF00, match

    def get(event):
        images = [
            one
            for one in (*unsendable, *stored[0], *stored[1])
            if one.SeriesInstanceUID == event.identifier.SeriesInstanceUID
        ]
        yield len(images)
        yield from ((0xFF00, image) for image in images)

    ae = AE("PACS")
    for context in StoragePresentationContexts:
        ae.add_supported_context(context.abstract_syntax, scp_role=True, scu_role=False)
    for sop_class in (FIND, GET):
        ae.add_supported_context(sop_class)
    server = ae.start_server(("127.0.0.1", 0), False, evt_handlers=[(evt.EVT_C_FIND, find), (evt.EVT_C_GET, get)])
    arguments = (
        bench.settings,
        bench.intake,
        Destination.model_validate(f"PACS@127.0.0.1:{server.server_address[1]}"),
        stored[1][0],
    )
    try:
        with pytest.raises(PeerError, match="did not send all of 1 series"):
            retrieve(*arguments, move=False, kind=PULL)
        assert "could be fetched" in bench.wait(3).result.reason and bench.record.images == 39
        unsendable.clear()
        retrieve(*arguments, move=False, kind=PULL)
        assert (bench.wait(3).result.verdict, bench.record.state) == ("no_tumor_detected", "kept")
    finally:
        ae.shutdown()
