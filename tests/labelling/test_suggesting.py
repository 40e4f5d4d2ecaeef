import dataclasses
import functools
import signal
import subprocess
import sys

import numpy as np
import pytest

from jaxpose import circle
from jaxpose.data import synthetic
from jaxpose.labelling import ordering
from jaxpose.labelling.suggesting import Suggester


@pytest.fixture(scope="module")
def seen(tiny_model):
    """A suggester, and 12 views each of two cars that its model knows, with their features."""
    suggester, samples = Suggester(tiny_model), synthetic.turntable(range(2), 12)
    return suggester, samples, [picture[0][1] for picture in suggester.read(samples, search=False)]


def azimuths(advice):
    return np.array([view.angles_deg[0] for view in advice.suggestions])


def relabelled(samples, stored, turn_deg):
    turned = (dataclasses.replace(sample, azimuth_deg=(sample.azimuth_deg + turn_deg) % 360) for sample in samples)
    return list(zip(turned, stored, strict=False))


def test_before_any_label_the_suggestions_are_the_models_answers(seen, tiny_model):
    suggester, samples, stored = seen
    advice, answers = suggester.advise([], stored, 2), tiny_model.predict(samples)
    assert circle.distance(azimuths(advice), answers.azimuth).max() <= 1
    assert circle.distance(np.array([view.rival_deg for view in advice.suggestions]), answers.runner_up).max() <= 1
    assert len(set(advice.order)) == 12
    assert min(advice.order) >= 2


def test_suggestions_follow_a_front_of_the_users_own(seen):
    suggester, samples, stored = seen
    advice = suggester.advise(relabelled(samples[:6], stored, 90), stored[12:])
    assert advice.offset_deg == 90
    assert np.median(circle.distance(azimuths(advice), [sample.azimuth_deg + 90 for sample in samples[12:]])) < 5


def test_a_correction_moves_the_suggestion_but_not_its_own_held_out_error(seen):
    suggester, samples, stored = seen
    labelled = relabelled(samples[:1], stored, 120) + relabelled(samples[1:12], stored[1:], 0)
    advice = suggester.advise(labelled, stored[:1])
    assert circle.distance(azimuths(advice)[0], 120) < 15
    assert advice.errors_deg[0] == pytest.approx(120, abs=15)
    assert np.median(advice.errors_deg[1:]) < 5


def test_the_order_takes_one_of_each_doubtful_group_before_a_twin_an_oddity_or_a_sure_one():
    groups = np.repeat([0, 1, 2, 3, 4], [10, 6, 10, 10, 1])
    outputs, doubt = np.eye(5)[groups], np.array([0.5, 0.5, 0.01, 0.5, 0.9])[groups]
    labelled = outputs[groups == 3]
    assert groups[ordering.choose(labelled, outputs, doubt, 2)].tolist() == [0, 1]


def test_the_command_prints_its_address_and_a_killed_run_loses_nothing(desk, tiny_model, client):
    desk.add("a.jpg", "b.jpg")
    tiny_model.save(model := desk.out.with_name("model.safetensors"))
    command = [
        sys.executable,
        "-m",
        "jaxpose",
        "label",
        desk.photos,
        "--out",
        desk.out,
        "--model",
        model,
        "--no-browser",
    ]
    # A background job's children would inherit its deafness to Ctrl-C.
    hearing = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    for azimuth, stop, status in ((10, signal.SIGKILL, -signal.SIGKILL), (20, signal.SIGINT, 0)):
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=hearing) as process:
            try:
                page = client(process.stdout.readline().strip())
                assert (
                    page.ask("/confirm", {"id": page.first_id(), "status": "corrected", "azimuth": azimuth})[0] == 200
                )
            finally:
                process.send_signal(stop)
            assert (process.wait(), process.stdout.read()) == (status, "")
    assert desk.rows("azimuth") == [("10",), ("20",)]
    assert len(set(desk.rows("image"))) == 2
