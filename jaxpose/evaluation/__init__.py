"""Metrics, average precision, and the result of an evaluation."""

import lazy_loader

__getattr__, _, _ = lazy_loader.attach(__name__, ["metrics"])
