"""Pretrained networks in Flax NNX."""
