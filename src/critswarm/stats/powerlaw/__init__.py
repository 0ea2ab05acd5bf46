"""Discrete power-law fits by the method of Clauset, Shalizi and Newman (2009)."""

from critswarm.stats.powerlaw.fit import fit_power_law
from critswarm.stats.powerlaw.result import LikelihoodRatio, PowerLawFit, TooLittleData

__all__ = ["LikelihoodRatio", "PowerLawFit", "TooLittleData", "fit_power_law"]
