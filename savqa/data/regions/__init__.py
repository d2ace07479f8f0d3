"""Where regions come from: feature files in any layout, or a detector run on photos."""
