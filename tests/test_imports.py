"""Imports run one way, as a study does."""

import ast
from importlib.util import resolve_name

import pytest

from tests.studies import ROOT

ANYWHERE = {"errors", "logs", "settings", "__version__"}
NODE = {
    **dict.fromkeys(
        ("__init__", "errors", "logs", "settings", "settings_file", "network", "spool", "analyze", "report"), ""
    ),
    "receive": "network spool",
    "database": "spool",
    "upgrade": "spool database",
    "deliver": "network spool database report",
    "jobs": "spool database analyze report deliver",
    "offline": "analyze report",
    "pull": "network spool receive database upgrade",
    "console": "spool database report deliver",
    "check": "spool database upgrade analyze deliver console",
    "node": "spool receive database upgrade jobs console",
    "demo": "network report node",
    "cli": "settings_file database upgrade analyze report deliver jobs offline pull console check node demo",
    "__main__": "cli",
}
WITHOUT_TORCH = {"digests", "errors", "labels", "results", "text_files", "volumes", "pipeline"}


def imports(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def imported_by(folder, part):
    paths = [*(folder / part).rglob("*.py"), *folder.glob(f"{part}.py")]
    return {name for path in paths for name in imports(path)}


def parts_of(names, package):
    return {name.removeprefix(package).partition(".")[0] for name in names if name.startswith(package)}


@pytest.mark.parametrize("part", sorted({path.stem for path in (ROOT / "pacs_node").glob("[!.]*")} - {"__pycache__"}))
def test_a_part_of_the_node_imports_only_earlier_ones_and_the_bundles_interface(part):
    names, allowed = imported_by(ROOT / "pacs_node", part), set(NODE[part].split())
    assert parts_of(names, "pacs_node.") <= {part, *allowed, *ANYWHERE}
    assert allowed <= set(list(NODE)[: list(NODE).index(part)])
    assert parts_of(names, "monai_bundle.") <= {"interface"}


@pytest.mark.parametrize("part", sorted(WITHOUT_TORCH))
def test_the_pipeline_and_the_result_model_import_no_network(part):
    names = imported_by(ROOT / "monai_bundle/scripts", part)
    assert parts_of(names, "monai_bundle.scripts.") <= WITHOUT_TORCH
    assert not parts_of(names, "") & {"torch", "monai"}


def test_the_bundle_knows_nothing_of_the_node():
    assert "pacs_node" not in parts_of(imported_by(ROOT, "monai_bundle"), "")
