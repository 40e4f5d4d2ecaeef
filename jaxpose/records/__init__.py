"""Plain data that every other part may use."""
