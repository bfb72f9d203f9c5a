"""Running a model over a study's frames, once."""
