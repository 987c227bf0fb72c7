"""The folder of outside test data, which the repository does not hold."""

import os
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def conformance() -> Path:
    folder = REPOSITORY / (os.environ.get("STAGEWORK_CONFORMANCE") or "../shared/conformance")
    if not folder.is_dir():
        pytest.skip(f"There is no conformance data in {folder}. Set STAGEWORK_CONFORMANCE to its folder.")
    return folder
