"""The tiny model that ships with the package, and the recipe that builds it."""
