"""Answers, prediction, tracking and export."""
