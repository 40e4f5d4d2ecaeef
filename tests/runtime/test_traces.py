import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpose.runtime import caches, compiled, devices, traces

TRACED = []


def scaled(power, shared, batch):
    TRACED.append(power)
    return {"scaled": shared["factor"] * batch**power}


@pytest.fixture
def new_run(monkeypatch, tmp_path):
    """Call it to answer as a new run of the command line would."""
    monkeypatch.setattr(compiled, "_keeps_traces", True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    TRACED.clear()

    def run(power=2, factor=3.0, length=2):
        devices.spread(devices._with_kept_trace, 1).clear_cache()
        bound = devices.bind(scaled, power, shared=({"factor": np.float32(factor)},))
        return bound(jnp.full(length, 2.0))["scaled"].tolist()

    return run


@pytest.mark.skipif(jax.device_count() > 1, reason="only one device keeps traces")
class TestKeptTraces:
    def test_a_trace_serves_other_values_but_no_other_settings_shapes_or_code(self, new_run, monkeypatch):
        assert (new_run(), new_run(factor=1.0), TRACED) == ([12, 12], [4, 4], [2])
        assert (new_run(power=3), new_run(length=1), TRACED) == ([24, 24], [12], [2, 3, 2])
        monkeypatch.setattr(traces, "_circumstances", lambda: "an upgrade")
        assert (new_run(), len(TRACED)) == ([12, 12], 4)

    def test_a_damaged_trace_is_made_again(self, new_run):
        new_run()
        (entry,) = caches.folder("traces").iterdir()
        entry.write_bytes(entry.read_bytes()[:-9])
        assert (new_run(), new_run(), TRACED) == ([12, 12], [12, 12], [2, 2])

    def test_old_traces_are_dropped(self, new_run, monkeypatch):
        monkeypatch.setattr(traces, "MAX_ENTRIES", 2)
        for length in (1, 2, 3):
            new_run(length=length)
        assert len(list(caches.folder("traces").iterdir())) == 2
