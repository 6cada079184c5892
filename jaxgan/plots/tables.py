"""Tables in Markdown, LaTeX and CSV, and the escaping that keeps a user's text from being read as markup."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "-": "-{}",  # two would make a dash
    "[": "{[}",  # after the end of a row, these would be its arguments
    "*": "{*}",
}
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"  # in LaTeX's default font
_OTHER_LETTERS = "ßÆæØøŒœŁłı±°µ×–—‘’“”"  # noqa: RUF001


def code(text: str) -> str:
    """Escapes text as a Markdown code span. No backtick in it ends the span, and no bar ends the table's cell."""
    text = re.sub(r"(\\*)\|", r"\1\1\\|", _printable(text))
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence, space = "`" * (longest + 1), " " if longest else ""
    return f"{fence}{space}{text}{space}{fence}" if text else ""


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Formats a table whose cells are Markdown already."""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ("---",) * len(header), *rows))


def latex_text(text: str) -> str:
    """Escapes text for LaTeX. pdfLaTeX cannot set most non-Latin letters, so it shows their code points."""

    def written(character: str) -> str:
        base, *accents = list(unicodedata.normalize("NFD", character))
        is_latin = ord(character) < 0x180 and base.isascii() and set(accents) <= set(_ACCENTS)
        if is_latin or character in _OTHER_LETTERS:
            return _LATEX.get(character, character)
        return rf"\ifdefined\Umathchar {character}\else{{[}}U+{ord(character):04X}]\fi{{}}"

    return "".join(map(written, unicodedata.normalize("NFC", _printable(text))))


def latex(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Formats a `tabular` whose cells are LaTeX already. It needs no package."""
    first, *others = (" & ".join(cells) + r" \\" for cells in (header, *rows))
    lines = [rf"\begin{{tabular}}{{{'l' * len(header)}}}", r"\hline", first, r"\hline", *others, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}"])


def comma_separated(rows: Iterable[Sequence[Any]]) -> str:
    """Formats rows as CSV. Text that a spreadsheet would run as a formula gets an apostrophe before it."""

    def cell(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value

    csv.writer(text := io.StringIO()).writerows(map(cell, row) for row in rows)
    return text.getvalue()


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
