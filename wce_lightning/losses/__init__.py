"""Losses on embeddings `[N, D]` and labels `[N]`."""

from wce_lightning.losses.dscl import DSCLLoss

__all__ = ["DSCLLoss"]
