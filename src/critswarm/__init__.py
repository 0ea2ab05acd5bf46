"""Train a leaderless swarm of language-model agents and measure whether it is critical.

The Python API is `critswarm.api`. Every other module is private.
"""

import os

# On a busy machine, threads that spin while they wait starve the one that they wait for, and torch gets up
# to ten times slower. OpenMP reads this when torch is first imported.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
