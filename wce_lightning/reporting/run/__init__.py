"""The report of a tested run or a cross-validation."""
