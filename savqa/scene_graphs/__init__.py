"""From photos to regions, and from regions to a `SceneGraph`."""
