"""Users' files in, and result tables out."""
