"""What a training step costs: measured beside the obvious code, or estimated before a run."""
