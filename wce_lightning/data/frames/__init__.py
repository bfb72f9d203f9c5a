"""Single frames: finding, decoding, cropping, caching and recognising them."""
