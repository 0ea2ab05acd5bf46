"""The warm start, one training step, and the phases."""
