"""Devices, batching, caches, pretrained weights, safe files and progress."""
