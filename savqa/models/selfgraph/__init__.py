"""SelfGraphVQA (Souza et al.)."""
