"""Networks. They take images `[B, 3, H, W]` in [0, 1] unless they say otherwise."""

from wce_lightning.models.zoom import zoom_grid

__all__ = ["zoom_grid"]
