"""Bundled checkpoints and publishing."""
