"""Data sets, one file each: their questions, graphs, score and submission format."""
