"""Files on disk: streamed, staged beside their target, and renamed last."""
