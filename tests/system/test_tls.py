"""DICOM TLS in both directions, against DCMTK."""

import socket
import subprocess

from pacs_node.receive.listener import Listener
from tests.peers import free_port, is_listening, program, started, wait_for
from tests.studies import healthy, tumor, write


def as_node(certificates, name="node"):
    return {
        "certificate": certificates / f"{name}.pem",
        "key": certificates / f"{name}.key",
        "authorities": certificates / "ca.pem",
    }


def as_dcmtk(certificates, name):
    return ["+tls", certificates / f"{name}.key", certificates / f"{name}.pem", "+cf", certificates / "ca.pem"]


def test_only_a_sender_with_a_trusted_certificate_gets_in(make_bench, certificates, tmp_path):
    bench = make_bench(tls=as_node(certificates) | {"listen": True})
    paths, address = write(tumor()[:3], tmp_path / "in"), ("127.0.0.1", bench.settings.port)

    def sent(*options):
        return (
            subprocess.run(
                [program("storescu"), *options, "-aec", "BRAINAI", *map(str, address), *paths], timeout=10
            ).returncode
            == 0
        )

    with Listener(bench.settings, bench.spool), socket.create_connection(address):  # a silent peer holds up nobody
        assert not any(
            [sent(), sent("+tla", "+cf", certificates / "ca.pem"), sent(*as_dcmtk(certificates, "stranger"))]
        )
        assert list(bench.spool.inbox.iterdir()) == []
        assert sent(*as_dcmtk(certificates, "peer"))
    assert len(list(bench.spool.inbox.glob("*/*"))) == 3


def test_reports_go_only_to_a_trusted_pacs_that_trusts_the_node(make_bench, certificates, tmp_path):
    outcomes = []
    for ours, theirs in (("node", "stranger"), ("stranger", "peer"), ("node", "peer")):
        port = free_port()
        with started([program("storescp"), *as_dcmtk(certificates, theirs), "-rc", port], tmp_path / "storescp.log"):
            wait_for(lambda: is_listening(port))  # noqa: B023
            destination = {"name": "pacs", "aet": "PACS", "host": "127.0.0.1", "port": port, "tls": True}
            bench = make_bench(
                destinations=[destination], tls=as_node(certificates, ours), delivery={"timeout_seconds": 5}
            )
            outcomes.append((bench.receive(healthy()).wait().record.state, len(list(tmp_path.glob("SR*")))))
    assert outcomes == [("delivering", 0), ("delivering", 0), ("delivered", 1)]
