"""The DICOM port: how scanners really send, the allowed senders, and the limits."""

import errno
import json
import os
import socket
import struct
import subprocess
import tracemalloc
from contextlib import ExitStack

import pytest
from pydicom import uid
from pynetdicom import AE, _config, build_context
from pynetdicom.pdu import A_ASSOCIATE_RQ
from pynetdicom.pdu_primitives import P_DATA

from pacs_node.deliver.dimse import echo
from pacs_node.errors import PeerError
from pacs_node.receive import listener as listener_module
from pacs_node.receive.listener import Listener
from pacs_node.settings import Destination, Settings
from tests.peers import connect, contexts_for, program, push, wait_for
from tests.studies import changed, encoded, healthy, tumor, write

MR = [build_context(uid.MRImageStorage, uid.ExplicitVRLittleEndian)]


@pytest.fixture
def listening(make_bench, pacs):
    with ExitStack() as stack:

        def listen(**settings):
            bench = make_bench(destinations=[pacs.destination], **settings)
            bench.listener, bench.port = stack.enter_context(Listener(bench.settings, bench.spool)), bench.settings.port
            return bench

        yield listen


def stored(bench):
    return sorted(bench.spool.inbox.glob("*/*.dcm"))


def push_raw(port, paths, monkeypatch):
    """Send files byte for byte, however broken they are."""
    monkeypatch.setattr(_config, "STORE_SEND_CHUNKED_DATASET", True)
    with connect(port, MR) as association:
        return [association.send_c_store(path).get("Status") for path in paths]


def test_it_answers_c_echo(listening):
    node = Destination.model_validate(f"BRAINAI@127.0.0.1:{listening().port}")
    assert echo(Settings(), node) is None


def test_the_file_and_its_name_are_synced_before_success(listening, monkeypatch):
    node, synced, fsync = listening(), [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (synced.append(os.fstat(fd).st_ino), fsync(fd)))
    assert push(node.port, tumor()[:1]) == [0]
    (path,) = stored(node)
    assert synced == [path.stat().st_ino, node.spool.inbox.stat().st_ino, path.parent.stat().st_ino]
    assert path.stat().st_mode & 0o077 == 0


def test_an_association_for_each_image_and_an_idle_sender_give_one_report(listening, pacs):
    node, images = listening(), tumor()
    assert [push(node.port, [image]) for image in images[:-1]] == [[0]] * 24
    with connect(node.port, MR) as idle:
        assert idle.send_c_store(images[-1]).Status == 0
        node.wait()
    node.wait()
    assert pacs.headlines == ["Tumor suspected"]


def test_a_failed_write_is_answered_and_a_resend_gives_one_report(listening, pacs, monkeypatch):
    node, images = listening(), healthy()

    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    assert push(node.port, images[:5]) == [0] * 5
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail)
        assert push(node.port, images[5:6]) == [0xA700]
    assert (len(stored(node)), list(node.spool.scratch.iterdir())) == (5, [])
    assert set(push(node.port, images)) == {0}
    assert (node.wait().record.images, pacs.headlines) == (36, ["No tumor detected"])


def test_compressed_mr_arrives_beside_private_contexts(listening):
    node, image = listening(), tumor()[0]
    image.compress(uid.JPEG2000Lossless)
    offered = [
        build_context("1.2.3.4.5"),
        build_context(uid.MRImageStorage, ["1.2.840.113619.5.2", uid.JPEG2000, uid.JPEG2000Lossless]),
        build_context(uid.MRImageStorage, uid.MPEG2MPML),
    ]
    with connect(node.port, offered) as association:
        assert [context.transfer_syntax for context in association.accepted_contexts] == [[uid.JPEG2000Lossless]]
        assert association.send_c_store(image).Status == 0


def test_idle_associations_give_way_but_busy_ones_do_not(listening, monkeypatch):
    node = listening(limits={"associations": 2})
    monkeypatch.setattr(listener_module, "EVICTABLE_AFTER_SECONDS", 600)
    with connect(node.port, MR) as oldest, connect(node.port, MR) as newer:
        with pytest.raises(PeerError, match="rejected"):
            push(node.port, tumor()[:1])
        monkeypatch.setattr(listener_module, "EVICTABLE_AFTER_SECONDS", 0)
        assert push(node.port, tumor()[:1]) == [0]
        wait_for(lambda: oldest.is_aborted)
        assert newer.is_established


def test_health_probes_leave_no_thread_and_no_log(listening, caplog):
    node = listening()
    for _ in range(100):
        socket.create_connection(("127.0.0.1", node.port)).close()
    assert push(node.port, tumor()[:1]) == [0]
    wait_for(lambda: not node.listener.server.connections and not node.listener.server.active_associations, 10)
    assert not [record for record in caplog.records if record.name.startswith("pacs_node")]


def test_a_blank_calling_title_or_junk_ends_only_that_connection(listening, monkeypatch):
    node, encode = listening(), A_ASSOCIATE_RQ.encode
    with monkeypatch.context() as patch:
        patch.setattr(A_ASSOCIATE_RQ, "encode", lambda pdu: encode(pdu)[:26] + b" " * 16 + encode(pdu)[42:])
        with pytest.raises(PeerError):
            push(node.port, tumor()[:1])
    for junk in (b"GET / HTTP/1.1\r\n\r\n", struct.pack(">BBL", 1, 0, 0xFFFFFFFF)):
        with socket.create_connection(("127.0.0.1", node.port), 10) as connection:
            connection.sendall(junk)
            assert connection.recv(1) in (b"", b"\x07")
    assert push(node.port, tumor()[:1]) == [0]


def test_a_nearly_full_disk_is_refused_and_recovers(listening, monkeypatch):
    node = listening()
    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 1000 << 20}))
        assert push(node.port, tumor()[:2]) == [0xA700] * 2
    assert stored(node) == list(node.spool.scratch.iterdir()) == []
    assert push(node.port, tumor()[:2]) == [0] * 2


def test_broken_elements_are_stored_as_they_came_and_the_rest_is_analyzed(listening, tmp_path, monkeypatch):
    node, files = listening(), [encoded(image) for image in tumor()]
    files[0] = files[0].replace(b"\x20\x00\x13\x00IS", b"\x20\x00\x13\x00FD")
    name = b"\x10\x00\x10\x00PN"
    files[1] = files[1].replace(name, b"\x08\x00\x40\x11SQ\0\0\xff\xff\xff\xff\xfe\xff\x00\xe0\xf0\xff\xff\x0f" + name)
    assert set(push_raw(node.port, write(files, tmp_path / "in"), monkeypatch)) == {0}

    def data_set(content):
        return content[content.index(b"\x08\x00\x08\x00CS") :]

    assert {data_set(path.read_bytes()) for path in stored(node)} == set(map(data_set, files))
    assert node.wait().result.verdict == "tumor_suspected"


def test_strange_uids_stay_in_the_spool_and_lose_no_slice(listening, tmp_path, monkeypatch, pacs):
    node = listening()
    images = tumor(StudyInstanceUID="../../x", SeriesInstanceUID="", SOPInstanceUID="")
    paths = write(images, tmp_path / "in")
    before = set(tmp_path.iterdir())
    assert set(push_raw(node.port, paths, monkeypatch)) == {0}
    assert (set(tmp_path.iterdir()), len(stored(node))) == (before, 25)
    assert (node.wait().result.series[0].reason, pacs.headlines) == (None, ["Tumor suspected"])


def send_all_but_the_end(node, association, monkeypatch, error):
    send = association.dul.send_pdu

    def fail_before_the_end(primitive):
        if isinstance(primitive, P_DATA) and primitive.presentation_data_value_list[0][1][0] == 2:
            wait_for(lambda: list(node.spool.scratch.iterdir()))
            raise error
        send(primitive)

    monkeypatch.setattr(association.dul, "send_pdu", fail_before_the_end)
    with pytest.raises(error):
        association.send_c_store(changed(tumor()[:1], PixelData=bytes(3 << 20))[0])


def test_an_aborted_transfer_leaves_only_a_note_that_precludes_a_negative(listening, monkeypatch):
    node = listening()
    with connect(node.port, MR) as association:
        send_all_but_the_end(node, association, monkeypatch, ConnectionAbortedError)
        association.abort()
    wait_for(lambda: list(node.spool.inbox.glob("*/*.aborted")))
    assert stored(node) == list(node.spool.scratch.iterdir()) == []
    assert "broken off" in node.receive(healthy()).wait().result.reason


def test_senders_that_are_silent_in_mid_object_give_way(listening, monkeypatch):
    node = listening(limits={"associations": 1})
    monkeypatch.setattr(listener_module, "EVICTABLE_AFTER_SECONDS", 0)
    with connect(node.port, MR) as silent:
        send_all_but_the_end(node, silent, monkeypatch, TimeoutError)
        assert push(node.port, healthy()[:1]) == [0]
        assert wait_for(lambda: list(node.spool.inbox.glob("*/*.aborted")))


def test_a_refusal_that_cannot_be_noted_on_a_full_disk_is_noted_once_there_is_room(listening, monkeypatch):
    node = listening()

    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.touch", full)
        patch.setattr(os, "fsync", full)
        assert push(node.port, tumor()[:2]) == [0xA700] * 2
        assert not list(node.spool.inbox.glob("*/*"))
    assert wait_for(lambda: len(list(node.spool.inbox.glob("*/*.write"))) == 2)


def test_an_object_or_a_study_past_its_limit_is_refused_with_the_reason(listening):
    node, images = listening(limits={"object_mb": 1, "study_images": 3}), tumor()
    with connect(node.port, contexts_for(images)) as association:
        status = association.send_c_store(changed(images[:1], PixelData=bytes(1_500_000))[0])
    assert (status.Status, status.ErrorComment) == (0xA700, "Object is over the limit of 1 MB")
    assert push(node.port, images[:4] + images[:1]) == [0, 0, 0, 0xA700, 0]


def test_memory_does_not_grow_with_the_size_of_an_object(listening, tmp_path):
    node = listening()
    (path,) = write(changed(tumor()[:1], PixelData=bytes(200 << 20)), tmp_path / "in")
    tracemalloc.start()
    try:
        subprocess.run([program("storescu"), "-aec", "BRAINAI", "127.0.0.1", str(node.port), path], check=True)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()
    assert stored(node)[0].stat().st_size > 200 << 20


def test_only_listed_senders_that_call_the_right_title_get_in(listening):
    node = listening(senders=[{"aet": "MR1", "address": "127.0.0.1"}, {"aet": "MR2", "address": "127.0.0.2"}])
    for titles in ({"calling": "STRANGER"}, {"calling": "MR2"}, {"calling": "MR1", "called": "OTHER"}):
        with pytest.raises(PeerError, match="rejected"):
            push(node.port, tumor()[:1], **titles)
    assert stored(node) == []
    assert push(node.port, tumor()[:1], calling="MR1") == [0]
    second = AE("MR2").associate("127.0.0.1", node.port, MR, "BRAINAI", bind_address=("127.0.0.2", 0))
    assert second.is_established
    second.release()
    (trail,) = node.spool.audit_folder.iterdir()
    events = sorted((line["event"], line["aet"]) for line in map(json.loads, trail.read_text().splitlines()))
    assert events == [("received", "MR1"), ("rejected", "MR1"), ("rejected", "MR2"), ("rejected", "STRANGER")]
    assert not node.listener._allows_connection("192.0.2.99")
