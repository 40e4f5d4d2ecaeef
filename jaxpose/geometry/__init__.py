"""Spaces of viewpoints, the maximiser, boxes and the camera."""

import lazy_loader

__getattr__, _, _ = lazy_loader.attach(__name__, ["circle", "rotations"])
