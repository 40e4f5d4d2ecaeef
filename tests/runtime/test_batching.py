import itertools

import numpy as np
import pytest

from jaxpose.runtime import batching
from jaxpose.training import store


def test_jobs_get_their_own_outputs_in_order_from_few_shapes():
    counts, shapes = [3, 0, 0, 11, 1, 0, 4, 2, 0], set()

    def double(batch):
        shapes.add(len(batch))
        return {"twice": 2 * batch}

    jobs = [(job, [np.float32(100 * job + item) for item in range(count)]) for job, count in enumerate(counts)]
    results = [
        (job, [output["twice"] for output in outputs]) for job, outputs in batching.in_batches(double, jobs, (2, 4))
    ]
    assert results == [(job, [2 * item for item in items]) for job, items in jobs]
    assert shapes <= {2, 4}


@pytest.mark.parametrize(("count", "expected"), [(1, [1]), (5, [4, 4])])
def test_a_last_batch_gets_no_program_of_its_own(count, expected):
    shapes = []
    list(batching.in_batches(lambda batch: shapes.append(len(batch)) or batch, [(0, [np.float32(1)] * count)], (1, 4)))
    assert shapes == expected


def test_an_endless_stream_is_read_only_a_little_ahead_even_when_it_runs_dry():
    source = itertools.count()
    jobs = batching.in_threads(lambda job: (job, [np.float32(1)] * (job == 0)), source)
    assert next(batching.in_batches(lambda batch: batch, jobs, (4,))) == (0, [1])
    assert next(source) < 50


@pytest.mark.parametrize("memory_bytes", [0, 10**6])
def test_the_store_gives_back_what_it_got(memory_bytes, monkeypatch):
    monkeypatch.setattr(store, "MEMORY_BYTES", memory_bytes)
    vectors = np.random.default_rng(0).normal(size=(9, 50)).astype(np.float16)
    flat, nested = store.FeatureStore(vectors[0], 9), store.FeatureStore({"x": vectors[0], "ok": vectors[0] > 0}, 9)
    for vector in vectors:
        flat.append(vector)
        nested.append({"x": vector, "ok": vector > 0})
    rows = np.array([8, 0, 3, 3])
    np.testing.assert_array_equal(flat.columns(rows, slice(10, 99)), vectors[rows, 10:])
    np.testing.assert_array_equal(store.Subset(nested, rows).take(np.array([2, 0]))["ok"], vectors[[3, 8]] > 0)
