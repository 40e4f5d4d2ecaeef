"""What is known of the viewpoints of training copies."""

from typing import NamedTuple

import numpy as np


class Labels(NamedTuple):
    # Of the feature store.
    rows: np.ndarray
    # Azimuth, elevation and roll, with shape (n, 3). An angle that is not known is NaN.
    angles_deg: np.ndarray
    # Half the range of a coarse azimuth, else 0.
    spread_deg: np.ndarray
    # Copies with one number show one object, augmented alike: a mirrored copy of a car is another sequence.
    # It is -1 where the data name no instance.
    sequence: np.ndarray
    # How much each counts in a linear head's fit, up to 1. None is 1 for all.
    weight: np.ndarray | None = None

    @property
    def azimuth_deg(self) -> np.ndarray:
        return self.angles_deg[:, 0]

    def select(self, which: np.ndarray | slice) -> "Labels":
        rows, angles_deg, spread_deg, sequence = (column[which] for column in self[:4])
        return Labels(rows, angles_deg, spread_deg, sequence, None if self.weight is None else self.weight[which])
