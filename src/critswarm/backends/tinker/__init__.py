"""The back end on Tinker, or on any server with its API."""
