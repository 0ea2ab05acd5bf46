"""Processes whose regime is known, and what the instrument says about them."""
