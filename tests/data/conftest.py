"""Fixtures that write a file and read it."""

import logging
from pathlib import Path

import pytest

from gbcli.data import chunks, delimited
from gbcli.runtime.notices import LOGGER


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write():
    def write_file(content, name="data.csv"):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write_file


@pytest.fixture
def notices(monkeypatch):
    """The notices given so far."""
    said = []
    handler = logging.Handler()
    handler.emit = lambda record: said.append(record.getMessage())
    monkeypatch.setattr(LOGGER, "handlers", [handler])
    LOGGER.setLevel(logging.INFO)
    return said


@pytest.fixture
def small_chunks(monkeypatch):
    """A few hundred bytes make a chunk, so that a small file crosses many boundaries."""
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 256)
    monkeypatch.setattr(delimited, "CHUNK_BYTES", 256)
    monkeypatch.setattr(delimited, "_BYTES_PER_COLUMN", 1)
