"""Augmentation, the feature store, selection and calibration."""
