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
pictures, results = [sample.image for sample in synthetic.turntable([7], 5)], {"devices": jax.device_count()}
for name, settings in {"ridge": {"strength": 0.3}, "tuned": {"tuned_blocks": 1, "steps": 10}}.items():
    options = {"backbone": backbone, "dtype": "float32", "copies": 0, "patches": 16, "mirror": "on", **settings}
    results[name] = jaxpose.fit(synthetic.turntable(range(3), 12), **options).predict(pictures).density.tolist()
with open(output, "w") as file:
    json.dump(results, file)
"""


def launch(backbone, folder, *, devices=1, hosts=1):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}" if hosts > 1 else ""
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    outputs = [folder / f"{host}.json" for host in range(hosts)]
    processes = [
        subprocess.Popen([sys.executable, "-c", PROGRAM, backbone, output, address, str(host)], env=environment)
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
