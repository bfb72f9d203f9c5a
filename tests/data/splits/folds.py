"""Folds of a reader's table, with one class a frame."""

from wce_lightning.data.labels.labelled_frames import LabelledFrames
from wce_lightning.data.splits import fold


def make_fold(table, *args, **options):
    return fold.make_fold(LabelledFrames.of(table), *args, **options)
