"""The back end that runs in this process, on transformers and PEFT."""
