"""What the commands keep on disk: who may replace it, and how older formats are read."""
