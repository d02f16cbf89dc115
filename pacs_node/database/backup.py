"""``pacs-node backup``: a copy of a running node's data directory."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from ..errors import UserError
from ..spool.layout import remove
from .engine import SQLITE_FILE
from .store import Store

COPIED_FOLDERS = ("inbox", "images", "masks", "reports", "audit")


def back_up(store: Store, target: Path) -> None:
    """Write a data directory that a node can start from. Work waits only while the database is copied."""
    root = store.spool.root
    if not store.is_sqlite:
        raise UserError("This node uses PostgreSQL. Back that up with pg_dump: see docs/operating.md.")
    if target.resolve().is_relative_to(root) or (target.exists() and any(target.iterdir())):
        raise UserError(f"{target} must be a new or empty folder outside the data directory.")
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    snapshot = store.spool.scratch_path()
    try:
        with store.writing("backup"), closing(store.engine.raw_connection()) as source:
            with closing(sqlite3.connect(target / SQLITE_FILE)) as copy:
                source.backup(copy)
            for name in COPIED_FOLDERS:  # links are quick, and keep files that a purge removes meanwhile
                shutil.copytree(root / name, snapshot / name, copy_function=os.link)
        shutil.copytree(snapshot, target, dirs_exist_ok=True)
    finally:
        remove(snapshot)
    shutil.copy(root / "database", target)
    os.sync()
    shutil.copy(root / "format", target)  # last, so that a copy that was cut short is no data directory
    os.sync()
