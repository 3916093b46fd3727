import subprocess
from pathlib import Path

import pytest

from .proxmox_lab import REPO, Lab


@pytest.fixture(scope="session")
def cli_config(tmp_path_factory: pytest.TempPathFactory) -> str:
    command = [REPO / "tests/provider/install", tmp_path_factory.mktemp("standin")]
    return subprocess.check_output(command, text=True).strip()


@pytest.fixture
def lab(tmp_path: Path, cli_config: str) -> Lab:
    return Lab(tmp_path, cli_config)
