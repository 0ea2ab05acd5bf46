"""Train a leaderless swarm of language-model agents and measure whether it is critical.

The Python API is `critswarm.api`. Every other module is private.
"""
