"""The PDF that the page makes of a figure, against the one that Matplotlib writes."""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from scipy.ndimage import gaussian_filter

from critswarm.runs.report import page
from critswarm.runs.report.draw import plotting
from critswarm.runs.report.figure import Figure, Mark, PhaseSpan, Series

FIGURE = Figure(
    "every-part",
    "A title (with brackets) \\ and Î",
    x_label="s / N^(1/σ)",
    y_label="⟨s²⟩/⟨s⟩",
    series=[
        Series("band", [1, 2, 9], [1, 3, 2], "curve", low=[0, 2, 1], high=[2, 4, 3]),
        Series("bars", [1, 3], [2, 1], "joined", tone=1, low=[1, 0], high=[3, 2]),
        Series("τ_s = 1.5", [1, 4], [4, 0], "fit"),
    ],
    marks=[Mark("mark", 2.5, 2.2, 2.8)],
    phases=[PhaseSpan(0, 1, 2), PhaseSpan(1, 3, 4)],
    subject="What it shows.",
)
TEMPLATE = """{% import "parts.html" as parts %}<!doctype html><head>{% include "head.html" %}</head>
<body>{{ parts.grid(figures) }}<script>{{ script }}</script></body>"""


@pytest.fixture
def save_pdf(visit, tmp_path, monkeypatch):
    assets = shutil.copytree(page._ASSETS, tmp_path / "assets")
    (assets / "test.html").write_text(TEMPLATE)
    monkeypatch.setattr(page, "_ASSETS", assets)

    def save(figure):
        (tmp_path / "page.html").write_text(page.fill("test.html", ["page.js"], figures=[figure]))
        opened = visit(tmp_path / "page.html", ready="figure")
        with opened.expect_download() as download:
            opened.get_by_text("PDF").click()
        assert download.value.suggested_filename == "every-part.pdf"
        return Path(download.value.path()).read_bytes()

    return save


def test_the_file_is_well_formed_whatever_its_text(save_pdf):
    pdf = save_pdf(replace(FIGURE, title="群 ) endstream </body> $x$ \x00 😀"))
    assert pdf.isascii() and pdf.startswith(b"%PDF")
    assert pdf[int(pdf.split()[-2]) :].startswith(b"xref")
    offsets = re.findall(rb"(\d{10}) 00000 n", pdf)
    assert len(offsets) == pdf.count(b"endobj") > 30
    for number, offset in enumerate(offsets, 1):
        assert pdf[int(offset) :].startswith(b"%d 0 obj" % number)
    for length, content in re.findall(rb"/Length (\d+) >>\nstream\n(.*?)\nendstream", pdf, re.DOTALL):
        assert int(length) == len(content)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="no pdftoppm on PATH")
def test_it_looks_like_the_exported_one(save_pdf, tmp_path):
    def blurred(pdf):
        command = ["pdftoppm", "-r", "200", "-png", "-singlefile", "-", str(tmp_path / "picture")]
        assert not subprocess.run(command, input=pdf, capture_output=True, check=True).stderr
        return gaussian_filter(imread(tmp_path / "picture.png"), (4, 4, 0))

    with plotting() as plotter:
        exported = blurred(plotter.draw(FIGURE, "pdf"))
        without_a_line = blurred(plotter.draw(replace(FIGURE, subject="What it"), "pdf"))
    assert np.abs(blurred(save_pdf(FIGURE)) - exported).max() < 0.15 < np.abs(without_a_line - exported).max()
