import importlib
import os
from pathlib import Path

import jax
import pytest

jax.config.update("jax_numpy_rank_promotion", "raise")
# Tests compare with float32 references, which a GPU's default precision would miss.
jax.config.update("jax_default_matmul_precision", "highest")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def missing_peer():
    """Call with a reason. It skips the test, or fails it where every peer must be there."""
    return pytest.fail if os.environ.get("JAXPOSE_REQUIRE_PEERS") else pytest.skip


@pytest.fixture(scope="session")
def peer(missing_peer):
    """Import an outside reference by name."""

    def load(name):
        try:
            return importlib.import_module(name)
        except ImportError:
            missing_peer(f"{name} is not installed")

    return load


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data are not beside this checkout")
    return SHARED_DATA
