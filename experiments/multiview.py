"""Fuse several calibrated views of one object with `jaxpose.refine`, and compare with single views.

The cameras' rotations come from the labels. The world's frame is drawn at random for each group of views, so they say
how the cameras stand to each other, and nothing of the object's pose.
"""

import argparse
from collections.abc import Iterator

import jax
import numpy as np
from scipy.spatial.transform import Rotation

import jaxpose
from experiments import common
from jaxpose import metrics, rotations

VIEWS = (2, 4, 8)
SHUFFLES = 4
HEADER = ("views", "groups", "method", "mean", "median", "within 15, %", "worst", "not converged")


@jax.jit
def fuse(densities: jaxpose.Density, cameras: jax.Array, used: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The object's rotation in the world. Groups are padded to one size, so that one program serves all."""
    found = jaxpose.refine(
        lambda pose: densities.log_rotation(cameras @ pose[None]).sum(where=used), space=rotations.Rotations()
    )
    return found.pose, found.converged


def groups(instances: np.ndarray, size: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Each object's views, shuffled and dealt into groups, so that every view counts equally often."""
    for instance in np.unique(instances):
        for _ in range(SHUFFLES):
            views = random.permutation(np.flatnonzero(instances == instance))
            yield from views[: len(views) // size * size].reshape(-1, size)


def figures(errors: np.ndarray) -> list[str]:
    values = errors.mean(), np.median(errors), 100 * metrics.share_within(errors, 15), errors.max()
    return [f"{value:.1f}" for value in values]


def rows(model: jaxpose.Model, single: jaxpose.Evaluation) -> Iterator[list[str]]:
    labels, answers = single.labels, single.predictions.rotation
    truths = rotations.from_angles(*np.transpose([(s.azimuth_deg, s.elevation_deg, s.roll_deg) for s in labels]))
    crops = np.stack([model.prepare(label.image, label.box) for label in labels])
    read = jax.jit(lambda params, crops: jax.lax.map(lambda crop: model.density(params, crop), crops))
    densities, random = jax.device_get(read(model.params, crops)), np.random.default_rng(0)

    def compare(views: np.ndarray) -> tuple[float, ...]:
        world = Rotation.random(random_state=random).as_matrix()
        cameras, padded = truths @ world.T, np.resize(views, max(VIEWS))
        each = cameras[views].mT @ answers[views]
        surest = each[np.argmax(single.predictions.rotation_confidence[views])]
        used = np.arange(len(padded)) < len(views)
        fused, converged = jax.device_get(fuse(jax.tree.map(lambda x: x[padded], densities), cameras[padded], used))
        poses = np.stack([surest, Rotation.from_matrix(each).mean().as_matrix(), fused])
        return *rotations.distance(poses, world[None]), not converged

    yield ["1", str(single.count), "`predict`", *figures(single.rotation_errors), ""]
    instances = np.array([label.instance for label in labels])
    for size in VIEWS:
        surest, mean, fused, failed = np.transpose([compare(views) for views in groups(instances, size, random)])
        yield [str(size), str(len(fused)), "the most confident view", *figures(surest), ""]
        yield ["", "", "the mean of the answers", *figures(mean), ""]
        yield ["", "", "`refine`", *figures(fused), f"{failed.sum():.0f}"]


def main(arguments: argparse.Namespace) -> None:
    train, test = (arguments.data / "eth80" / f"cow3d-{part}.csv" for part in ("train", "test"))
    with jaxpose.show_progress():
        model = jaxpose.load(arguments.model) if arguments.model else jaxpose.fit(train, **dict(arguments.settings))
    single = jaxpose.evaluate(model, test)
    common.print_table("Geodesic errors on unseen ETH-80 cows, in degrees", HEADER, rows(model, single))


if __name__ == "__main__":
    parser = common.parser(__doc__, presets=("default",))
    parser.add_argument("--model", help="a model file or a ready model, in place of a fit to cow3d-train")
    common.run(parser, main)
