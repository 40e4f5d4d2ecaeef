"""The generative model of Fenzi & Ostermann (BMVC 2014), as pure functions."""
