"""The settings of the Tinker back end."""

from critswarm.config.values import Section, Size


class TinkerConfig(Section):
    concurrency: Size = 64
