"""The test server pads to one length in place of its eight, each of which takes half a minute to compile."""

import sys

if "skyrl.tinker.engine" in sys.orig_argv:
    from skyrl.tx.utils import models

    models.round_up_seq_len = lambda length: 256 if length <= 256 else -(-length // 32) * 32
