"""Trains a scope's lessons into a LoRA adapter. Only `examples`, `packing` and `training` need the extra `learn`."""
