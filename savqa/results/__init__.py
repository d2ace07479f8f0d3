"""Scores as text, figures and the report."""
