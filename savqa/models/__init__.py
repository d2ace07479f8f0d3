"""The interface of a model, what models share, and one folder for each."""
