"""The papers' experiments and tables, and what the notebooks share."""
