"""Regions from feature files, one file a layout."""
