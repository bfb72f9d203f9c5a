"""From a study's stored scores to what a reader is shown."""
