"""Users' text in a CSV, where a spreadsheet would run some of it, and on a terminal, which would obey it."""

import re

from store.quoting import literal

# A plain number is harmless. Apostrophes before a formula get one more, so that `restored` can tell.
FORMULA = r"'*\s*[=+\-@]"
NUMBER = r"[-+]\d+(\.\d+)?"


def guarded(text: str) -> str:
    return "'" * bool(re.match(FORMULA, text, re.ASCII) and not re.fullmatch(NUMBER, text, re.ASCII)) + text


def guarded_sql(value: str) -> str:
    text, formula = f"{value}::VARCHAR", literal(f"^{FORMULA}")
    risky = f"regexp_matches({text}, {formula}) AND NOT regexp_full_match({text}, '{NUMBER}')"
    return f"CASE WHEN {risky} THEN '''' || {text} ELSE {text} END"


def restored(text: str) -> str:
    return text[1:] if guarded(text[1:]) == text else text


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)
