"""The question maker, which asks GQA-style questions of any scene graph."""
