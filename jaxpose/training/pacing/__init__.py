"""Angles for the frames of a capture, taken from its pictures."""
