"""From samples to answers: crops, batches, selection, detection and tracking."""
