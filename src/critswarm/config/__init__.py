"""Typed settings, and the presets that fill them."""
