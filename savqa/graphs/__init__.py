"""Graphs as node sequences with adjacency matrices, and their batches."""
