"""The pictures that a scan keeps of a study."""
