"""Train a leaderless swarm of language-model agents and measure whether it is critical."""
