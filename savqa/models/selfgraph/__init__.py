"""SelfGraphVQA (Souza et al.)."""

STREAMS = ("selfgraph",)
