"""What a model believes of a crop, once its network has run."""

from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PyTree

from jaxpose.geometry import circle
from jaxpose.inference.answers import flattened
from jaxpose.methods.parts import Head
from jaxpose.records.errors import InputError


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Density:
    """One crop's calibrated density over the viewpoints, as `Model.density` gives it.

    It is a pytree of a few small arrays, so it passes through `jit`, `vmap` and `grad`. Under `vmap` it becomes a batch
    of n densities. A batch takes one viewpoint for all its crops, or an array whose first axis has an entry a crop.

    >>> crops = np.stack([model.prepare(synthetic.render(7, azimuth)) for azimuth in (60, 150)])
    >>> densities = jax.jit(jax.vmap(model.density, (None, 0)))(model.params, crops)
    >>> densities.log_azimuth(np.array([60.0, 150.0])).shape
    (2,)
    """

    head: Head = field(metadata={"static": True})
    outputs: PyTree
    sharpness: Array
    # The log odds that the crop is of a kind that the model knows.
    known: Array

    def log_azimuth(self, azimuth_deg: ArrayLike) -> Array:
        """The log probability per degree at each azimuth. The result has the azimuths' shape."""
        azimuth_deg = jnp.asarray(azimuth_deg, float)
        if jnp.ndim(self.known):
            return self._each(Density.log_azimuth, azimuth_deg, azimuth_deg.shape)
        logs = self.head.azimuth_log_density(self.outputs, self.sharpness)(azimuth_deg)
        return flattened(logs, circle.Circle(), self.known)

    def log_rotation(self, matrix: ArrayLike) -> Array:
        """The log density at rotations of shape (..., 3, 3), with shape (...). That of uniform rotations is 0."""
        if not all(self.head.learned):
            raise InputError("This model has not learned all three angles. Fit it on labels with elevation and roll.")
        matrix = jnp.asarray(matrix, float)
        if matrix.shape[-2:] != (3, 3):
            raise InputError(f"Rotations have shape (..., 3, 3), not {matrix.shape}. See `rotations.from_angles`.")
        if jnp.ndim(self.known):
            return self._each(Density.log_rotation, matrix, matrix.shape[:-2])
        at = jnp.vectorize(self.head.log_density(self.outputs, self.sharpness), signature="(3,3)->()")
        return flattened(at(matrix), self.head.space, self.known)

    def _each(self, method: Callable[["Density", Array], Array], points: Array, shape: tuple[int, ...]) -> Array:
        if shape and shape[0] != len(self.known):
            raise InputError(
                f"A batch of {len(self.known)} densities takes one viewpoint, or one for each along the first axis, "
                f"and got {shape[0]}. To ask each density about the same array of viewpoints, use `jax.vmap`."
            )
        return jax.vmap(method, (0, 0 if shape else None))(self, points)
