"""Tables for LaTeX that plain pdflatex compiles, whatever their cells hold. They need only booktabs."""

import unicodedata
from collections.abc import Sequence

from matplotlib.mathtext import get_unicode_index

MATH_COMMANDS = r"""
    \alpha \beta \gamma \delta \varepsilon \zeta \eta \theta \vartheta \iota \kappa \lambda \mu \nu \xi \pi
    \rho \sigma \varsigma \tau \upsilon \phi \varphi \chi \psi \omega
    \Gamma \Delta \Theta \Lambda \Xi \Pi \Sigma \Upsilon \Phi \Psi \Omega
    \leq \geq \neq \approx \pm \times \cdot \infty \nabla \partial \ell \Vert \leftarrow \rightarrow
"""
SPELLINGS = {
    **{special: "\\" + special for special in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    # pandas' own escaping lets these three through, and they print as ¡, ¿ and a dash.
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    # At the start of a row, these would be options of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "−": "$-$",
    **{chr(get_unicode_index(command)): f"${command}$" for command in MATH_COMMANDS.split()},
    # LaTeX has no commands for the Greek letters that look like Latin ones.
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),
    **{known: known for known in "ßæÆœŒøØłŁı°µ·½¼¾–—‘’“”…"},
}
ACCENTS = {
    "\N{COMBINING GRAVE ACCENT}": "\\`",
    "\N{COMBINING ACUTE ACCENT}": r"\'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": r"\^",
    "\N{COMBINING TILDE}": r"\~",
    "\N{COMBINING DIAERESIS}": r"\"",
    "\N{COMBINING RING ABOVE}": r"\r",
    "\N{COMBINING CARON}": r"\v",
    "\N{COMBINING CEDILLA}": r"\c",
}
SCRIPTS = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}


def table(rows: Sequence[Sequence[tuple[str, bool]]]) -> str:
    """The first row is the header. A cell is its text, and whether that is bold."""
    cells = ([rf"\textbf{{{escape(text)}}}" if bold else escape(text) for text, bold in row] for row in rows)
    header, *body = (" & ".join(row) + r" \\" for row in cells)
    begin = r"\begin{tabular}{" + "l" * len(rows[0]) + "}"
    return "\n".join([begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


def escape(text: str) -> str:
    return "".join(map(_spell, unicodedata.normalize("NFC", text)))


def _spell(character: str) -> str:
    """A character that LaTeX's standard fonts lack is shown by its number, as [U+4E2D]."""
    if character in SPELLINGS:
        return SPELLINGS[character]
    if character.isascii() and character.isprintable():
        return character
    # Unicode says that ² is "<super> 0032", and that é is "0065 0301".
    match unicodedata.decomposition(character).split():
        case [script, base] if script in SCRIPTS:
            return SCRIPTS[script] + "{" + _spell(chr(int(base, 16))) + "}"
        case [base, accent] if not base.startswith("<") and chr(int(accent, 16)) in ACCENTS:
            return ACCENTS[chr(int(accent, 16))] + "{" + _spell(chr(int(base, 16))) + "}"
    return f"{{[}}U+{ord(character):04X}]"
