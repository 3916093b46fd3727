from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import pytest

from opnsense_lab import Lab
from server import Server, make_certificates


@pytest.fixture(scope="session")
def certificates(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("certificates")
    make_certificates(folder)
    return folder


@pytest.fixture
def server(certificates: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Server]:
    monkeypatch.delenv("OPNSENSE_API_KEY", raising=False)
    monkeypatch.delenv("OPNSENSE_API_SECRET", raising=False)
    with Server(certificates).running() as running:
        yield running


@pytest.fixture
def lab(server: Server) -> Lab:
    return Lab(server)
