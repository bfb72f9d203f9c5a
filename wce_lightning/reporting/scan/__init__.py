"""The review page of a scanned study."""
