from collections.abc import Iterator
from pathlib import Path

import pytest

from .proxmox_lab import Lab


@pytest.fixture
def lab(tmp_path: Path) -> Iterator[Lab]:
    with Lab(tmp_path) as lab:
        yield lab


@pytest.fixture(params=["terraform", "tofu"])
def either(lab: Lab, request: pytest.FixtureRequest) -> Lab:
    """The lab under each of the two programs."""
    lab.binary = request.param
    return lab
