"""The names of the files in the folder of a run, of a cross-validation and of an ensemble."""

CHECKPOINT = "last.ckpt"
CONFIG = "config.yaml"
RECORD = "run.json"
SPLIT = "split.csv"
CURVES = "metrics.csv"

PREDICTIONS = "predictions.csv"
UNMATCHED = "unmatched.csv"  # the predictions for frames of a class that the model lacks
METRICS = "metrics.json"
THUMBNAILS = "thumbnails.npz"

PLAN = "cv.json"
SOURCES = "ensemble.json"  # the cross-validations that `wce ensemble` joined, relative to its folder
