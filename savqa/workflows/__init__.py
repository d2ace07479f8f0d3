"""The public API: each command is one function here."""
