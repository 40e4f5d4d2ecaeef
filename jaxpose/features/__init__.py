"""Dense SIFT and its encodings, as pure functions."""
