"""Every choice that the paper leaves open."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from jaxpose.records.errors import InputError

PRINTED_BANDWIDTH = 0.25


class Voting(NamedTuple):
    """The settings of these names, with the defaults filled in."""

    bandwidth: float
    reach_deg: float
    clutter: float


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Of fitting and matching. It is hashable, so it can be a static argument of `jit`."""

    # Whether all views show one object. The settings that are None follow from it.
    single: bool = False
    # If above 0, descriptors keep only so many directions, those that best tell poses and places apart.
    discriminants: int | None = None
    # A track is cut after this turn, and keeps at most so many of its views.
    span_deg: float = 30.0
    track_views: int = 4
    # Beyond this number, the tracks that span least are dropped.
    max_tracks: int = 100_000
    # Eq. 1 and 2: the width of G, and lambda.
    width_deg: float = 20.0
    ridge: float = 0.1
    # The shape of R in Eq. 10, and the share of it that comes from the mean of all tracks.
    variance: Literal["scalar", "diagonal"] = "scalar"
    shrinkage: float = 0.9
    # The most tracks in a cluster. 1 turns clustering off.
    cluster_size: int | None = None
    # K, the nearest clusters that each feature may match.
    candidates: int | None = None
    # How much a feature's place in the box counts beside its descriptor.
    location_weight: float = 2.0
    # Graph matching. Without it, a feature's candidates are equally likely, and by default it has only one.
    geometry: bool = True
    tau1_deg: float = 30.0
    tau2: float = 1.5
    # Whether locations keep the box's shape, as `keypoints.to_isotropic` gives them. Shares distort Eq. 6's angles.
    isotropic: bool = False
    # Eq. 9, 10 and 12 as printed. It ignores `reach_deg` and `clutter`.
    printed: bool = False
    # Whether R divides the error in Eq. 10. As printed, it multiplies it.
    inverse: bool | None = None
    # The variance of a prediction error, as a share of the mean squared distance from a feature to its nearest cluster.
    # With `printed` it is a share of the descriptors' own variance, and stands for the unit in which they are given.
    bandwidth: float | None = None
    # How far beyond the views of its track a regressor is trusted.
    reach_deg: float | None = None
    # The odds that a feature is clutter, and says nothing of the pose.
    clutter: float | None = None

    @property
    def tracks_per_cluster(self) -> int:
        return self.cluster_size or (1 if self.single else 4)

    @property
    def candidates_per_feature(self) -> int:
        return self.candidates or (1 if not self.geometry else 2 if self.single else 5)

    @property
    def power_of_r(self) -> int:
        return -1 if (not self.printed if self.inverse is None else self.inverse) else 1

    @property
    def voting(self) -> Voting:
        usual = Voting(0.04, 20.0, 0.05) if self.single else Voting(0.1, 12.0, 0.3)
        bandwidth = self.bandwidth or (PRINTED_BANDWIDTH if self.printed else usual.bandwidth)
        return Voting(bandwidth, self.reach_deg or usual.reach_deg, self.clutter or usual.clutter)

    @property
    def grid_size(self) -> int:
        """Angles at which the objective is sampled. One object's peaks are narrower than those of a class."""
        return 181 if self.single else 91

    def __post_init__(self) -> None:
        positive = "span_deg max_tracks width_deg ridge bandwidth reach_deg clutter"
        rules = {
            f"{name} must be above 0": getattr(self, name) is None or getattr(self, name) > 0
            for name in positive.split()
        } | {
            "span_deg must be at most 120": self.span_deg <= 120,
            "track_views must be from 2 to 32": 2 <= self.track_views <= 32,
            "cluster_size must be from 1 to 64": self.cluster_size is None or 1 <= self.cluster_size <= 64,
            "candidates must be from 1 to 16": self.candidates is None or 1 <= self.candidates <= 16,
            "discriminants must be 0 or more": (self.discriminants or 0) >= 0,
            "variance must be scalar or diagonal": self.variance in ("scalar", "diagonal"),
            "shrinkage must be above 0 and at most 1": 0 < self.shrinkage <= 1,
            "location_weight must be 0 or more": self.location_weight >= 0,
            "tau1_deg must be above 0 and at most 90": 0 < self.tau1_deg <= 90,
            "tau2 must be above 1": self.tau2 > 1,
        }
        for rule, holds in rules.items():
            if not holds:
                raise InputError(f"Bad setting for method generative: {rule}.")
