"""Beyond the papers: attention that the alignment of words with labels guides."""

STREAMS = ("aligned",)
