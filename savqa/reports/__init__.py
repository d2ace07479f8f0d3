"""Scores, comparisons, figures and HTML."""
