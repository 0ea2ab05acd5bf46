"""Avalanche statistics. Nothing here knows about language models."""
