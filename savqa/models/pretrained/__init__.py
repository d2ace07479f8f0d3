"""Beyond the papers: a pretrained network that answers from the photo, alone or fused with the aligned model."""

STREAMS = ("aligned", "photo")
