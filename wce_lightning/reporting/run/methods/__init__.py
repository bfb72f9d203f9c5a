"""Text for a manuscript. Whatever the run cannot say is left to the authors, in square brackets."""
