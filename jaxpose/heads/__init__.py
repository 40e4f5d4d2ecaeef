"""Linear heads on the circle, and their solvers."""
