import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from pynetdicom.dimse_messages import C_STORE_RSP
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import create_file_meta, encode, encode_file_meta

from pacs_node.network.encoding import file_header, store_response

uids = st.lists(st.integers(0, 99_999), min_size=1, max_size=10).map(lambda parts: ".".join(map(str, parts)))


@given(sop_class=uids, instance=uids, syntax=st.sampled_from(uid.AllTransferSyntaxes))
def test_the_file_header_is_pynetdicoms(sop_class, instance, syntax):
    meta = create_file_meta(sop_class_uid=sop_class, sop_instance_uid=instance, transfer_syntax=syntax)
    assert file_header(sop_class, instance, syntax) == bytes(128) + b"DICM" + encode_file_meta(meta)


@pytest.mark.parametrize(("status", "comment"), [(0, ""), (0xA700, "Disk is nearly full")])
@given(sop_class=uids, instance=uids | st.just(""), message_id=st.integers(0, 65535))
def test_the_response_is_pynetdicoms(sop_class, instance, message_id, status, comment):
    response, message = C_STORE(), C_STORE_RSP()
    response.AffectedSOPClassUID, response.AffectedSOPInstanceUID = sop_class, instance or None
    response.MessageIDBeingRespondedTo, response.Status, response.ErrorComment = message_id, status, comment or None
    message.primitive_to_message(response)
    assert store_response(sop_class, instance, message_id, status, comment) == encode(message.command_set, True, True)
