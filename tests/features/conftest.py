import pytest

from experiments.benchmarks import vlfeat as bindings


@pytest.fixture(scope="session")
def vlfeat(missing_peer):
    try:
        bindings.library()
    except OSError:
        missing_peer("libvlfeat1 is not installed")
    return bindings
