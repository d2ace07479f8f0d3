"""Detectors, one file each: from photos to labelled regions."""
