"""llama.cpp as a baseline: a model's conversion, the server and the rollout on it."""
