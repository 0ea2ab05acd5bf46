import sys

import pytest

from critswarm.cli.main import main


@pytest.fixture
def critswarm(monkeypatch, capsys):
    """Run a command, and give its status, its standard output and its standard error."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["critswarm", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
