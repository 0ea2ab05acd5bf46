"""The settings of rollouts on Ray."""

from critswarm.config.values import Count, Section, Text


class RayConfig(Section):
    workers: Count = 0
    address: Text = ""
