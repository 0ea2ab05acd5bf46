"""The `critswarm` command. Each subcommand imports what it needs when it runs, so `--help` is quick."""

import sys

import typer

from critswarm.cli.analyze import analyze
from critswarm.cli.calibrate import calibrate
from critswarm.cli.console import err
from critswarm.cli.fit import fit
from critswarm.cli.simulate import simulate
from critswarm.errors import UserError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def _root() -> None:
    """Train a leaderless swarm of language-model agents and measure whether it is critical."""


app.command()(fit)
app.command()(analyze)
app.command()(simulate)
app.command()(calibrate)


def main() -> None:
    try:
        app()
    except UserError as error:
        err.print(f"error: {error}")
        sys.exit(2)
