"""Tables as LaTeX that plain pdflatex compiles, given the package booktabs. Every text is escaped."""

import re
import unicodedata
from collections.abc import Sequence

_COMMANDS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # At the start of a row, these two would be read as arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": "{`}",
    "-": "{-}",
    "\N{MINUS SIGN}": "$-$",
    "\N{EN DASH}": "--",
    "\N{EM DASH}": "---",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "≈": r"$\approx$",
    "±": r"$\pm$",
    "·": r"$\cdot$",
    "→": r"$\to$",
    "⟨": r"$\langle$",
    "⟩": r"$\rangle$",
    "²": "$^2$",
    "ß": r"\ss{}",
    "α": r"$\alpha$",
    "β": r"$\beta$",
    "γ": r"$\gamma$",
    "ε": r"$\varepsilon$",
    "λ": r"$\lambda$",
    "σ": r"$\sigma$",
    "τ": r"$\tau$",
    "τ_s": r"$\tau_s$",
    "γ_s": r"$\gamma_s$",
}
_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0308": '"', "\u0327": "c"}
_SYMBOL = re.compile(r"[τγ]_s\b|.")
_MINUS = re.compile(r"(?<![\w-])-(?=\d)")


def table(name: str, caption: str, columns: str, rows: Sequence[Sequence[str]]) -> str:
    """A floating table whose first row is its head. A row of one cell is a heading over those after it.

    `name` and `columns`, the alignment of each column, are LaTeX already.
    """
    head, *body = rows
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{escaped(caption)}}}",
        rf"\label{{tab:{name}}}\smallskip",
        rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}",
        r"\toprule",
        _row(head),
    ]
    for number, row in enumerate(body):
        is_heading = len(row) == 1
        if is_heading or number == 0:
            lines.append(r"\midrule")
        lines.append(_heading(row[0], len(head)) if is_heading else _row(row))
    lines += [r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def escaped(text: str) -> str:
    """The text in ASCII, on one line. A character that LaTeX's own fonts lack is given by its number."""
    one_line = " ".join(unicodedata.normalize("NFC", text).split())
    signed = _MINUS.sub("\N{MINUS SIGN}", one_line)
    return "".join(map(_symbol, _SYMBOL.findall(signed)))


def _row(cells: Sequence[str]) -> str:
    return " & ".join(map(escaped, cells)) + r" \\"


def _heading(text: str, width: int) -> str:
    return rf"\multicolumn{{{width}}}{{@{{}}l}}{{\itshape {escaped(text)}}} \\"


def _symbol(symbol: str) -> str:
    if symbol in _COMMANDS:
        return _COMMANDS[symbol]
    if symbol.isascii() and symbol.isprintable():
        return symbol
    accented = re.fullmatch("([A-Za-z])(.)", unicodedata.normalize("NFD", symbol))
    if accented and accented[2] in _ACCENTS:
        return f"\\{_ACCENTS[accented[2]]}{{{accented[1]}}}"
    return f"(U+{ord(symbol):04X})"
