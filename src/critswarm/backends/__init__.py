"""Where the model runs. The rest of the package sees only the two protocols."""
