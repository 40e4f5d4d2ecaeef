"""Each layout of devices runs in processes of its own, since JAX fixes its devices when it starts."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

PROGRAM = """
import json, sys
import jax
backbone, output, address, process = sys.argv[1:]
before = dict(jax.config.values)
import jaxpose
from jaxpose.data import synthetic
assert jaxpose.fit and dict(jax.config.values) == before
if address:
    jax.distributed.initialize(address, 2, int(process), coordinator_bind_address=address)
test, results = synthetic.turntable([7], 5), {"devices": jax.device_count()}
for name, settings in {"ridge": {"strength": 0.3}, "tuned": {"tuned_blocks": 1, "steps": 10}}.items():
    options = {"backbone": backbone, "dtype": "float32", "copies": 0, "patches": 16, "mirror": "on", **settings}
    model = jaxpose.fit(synthetic.turntable(range(3), 12), **options)
    results[name] = jaxpose.evaluate(model, test).predictions.density.tolist()
with open(output, "w") as file:
    json.dump(results, file)
"""
SHARES = """
import json, sys
import jax, numpy as np
from jaxpose.records.errors import InputError
from jaxpose.runtime import shares
_, output, address, process = sys.argv[1:]
jax.distributed.initialize(address, 2, int(process), coordinator_bind_address=address)
items, report = [[number] for number in range(41)], {"worked": [], "sums": []}
def work(item):
    report["worked"] += item
    if item == [40]:
        raise InputError("a damaged picture")
    return item, np.ones(item[0] ** 2)
try:
    for item, (same, ones) in zip(items, shares.in_shares(work, items, held=lambda item: [item])):
        assert same is item
        report["sums"].append(ones.sum())
except InputError as error:
    report["error"] = str(error)
with open(output, "w") as file:
    json.dump(report, file)
"""


def launch(backbone, folder, *, devices=1, hosts=1, program=PROGRAM):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}" if hosts > 1 else ""
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    outputs = [folder / f"{host}.json" for host in range(hosts)]
    processes = [
        subprocess.Popen([sys.executable, "-c", program, backbone, output, address, str(host)], env=environment)
        for host, output in enumerate(outputs)
    ]
    try:
        assert [process.wait(timeout=280) for process in processes] == [0] * hosts
    finally:
        for process in processes:
            process.kill()
    return [json.loads(output.read_text()) for output in outputs]


@pytest.fixture(scope="module")
def alone(tiny_backbone, tmp_path_factory):
    return launch(tiny_backbone, tmp_path_factory.mktemp("alone"))[0]


@pytest.mark.parametrize(("devices", "hosts"), [(4, 1), (1, 2)])
def test_many_devices_give_the_single_devices_results(devices, hosts, alone, tiny_backbone, tmp_path):
    for result in launch(tiny_backbone, tmp_path, devices=devices, hosts=hosts):
        assert result["devices"] == devices * hosts
        for name in ("ridge", "tuned"):
            np.testing.assert_allclose(result[name], alone[name], atol=2e-4)


def test_each_host_works_on_its_own_share_and_gets_all_results_and_errors(tmp_path):
    for host, report in enumerate(launch("", tmp_path, hosts=2, program=SHARES)):
        assert sorted(report["worked"]) == list(range(host, 41, 2))
        assert (report["sums"], report["error"]) == ([number**2 for number in range(40)], "a damaged picture")
