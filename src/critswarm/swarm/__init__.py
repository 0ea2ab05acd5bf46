"""The episode engine, the turn protocol and the policies that play it."""
