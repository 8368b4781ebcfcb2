"""Reads labelled texts from the user's table, or from WordNet."""

import csv
import io
import json
import random
from collections.abc import Iterator
from pathlib import Path

from labelled import DataError, Labelled

WORDNET_NOUNS = Path("/usr/share/wordnet/data.noun")
# WordNet's lexicographers sorted its nouns into numbered files by their meaning.
WORDNET_CLASSES = {
    "05": "animal",
    "06": "artifact",
    "08": "body",
    "12": "feeling",
    "13": "food",
    "15": "location",
    "18": "person",
    "20": "plant",
}
WORDNET_EXAMPLES_PER_CLASS = 200


def read_wordnet() -> Labelled:
    """Nouns' definitions, each with the kind of thing that it defines. WordNet is Princeton University's."""
    if not WORDNET_NOUNS.exists():
        raise DataError(f"{WORDNET_NOUNS} is missing; install the package wordnet-base, or use --data")
    definitions: dict[str, list[str]] = {name: [] for name in WORDNET_CLASSES.values()}
    for line in WORDNET_NOUNS.read_text(encoding="utf-8").splitlines():
        entry, _, gloss = line.partition(" | ")
        if gloss and (name := WORDNET_CLASSES.get(entry.split()[1])):
            # Sample sentences follow the definition in quotes.
            definitions[name].append(gloss.partition('; "')[0].strip())
    chosen = {
        text: name
        for name, all_texts in definitions.items()
        for text in random.Random(0).sample(sorted(set(all_texts)), WORDNET_EXAMPLES_PER_CLASS)
    }
    return Labelled(list(chosen), list(chosen.values()))


def decode(path: Path, encoding: str | None) -> str:
    content = path.read_bytes()
    if content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise DataError(f"{path} is a workbook or an archive; save it as CSV, or unpack it")
    try:
        # This tells UTF-8, UTF-16 and UTF-32 apart in any text.
        return content.decode(encoding or json.detect_encoding(content))
    except (UnicodeDecodeError, LookupError) as error:
        raise DataError(f"{path}: {error}; name its encoding, as in --encoding cp1252") from error


def is_quoted_properly(text: str) -> bool:
    """Spreadsheets quote the fields of a TSV file. To other programs, a quote is an ordinary character."""
    try:
        rows = csv.reader(io.StringIO(text, newline=None), delimiter="\t", strict=True)
        return not any("\t" in field and "\n" in field for row in rows for field in row)
    except csv.Error:
        return False


def split_rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the number of its first line."""
    is_literal = delimiter == "\t" and not is_quoted_properly(text)
    rows = csv.reader(
        io.StringIO(text, newline=None),
        delimiter=delimiter,
        quotechar=None if is_literal else '"',
        skipinitialspace=True,
        strict=True,
    )
    line = 1
    try:
        for row in rows:
            if any(fields := [field.strip() for field in row]):
                yield line, fields
            line = rows.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{path}, line {line}: {error}; a quote inside a quoted field is written twice"
        ) from error


def normalised(fields: list[str]) -> list[str]:
    return [field.strip('\ufeff "').casefold() for field in fields]


def read_table(path: Path, text_column: str, label_column: str, encoding: str | None) -> Labelled:
    """The header is the first line that names both columns, and it shows what separates them."""
    csv.field_size_limit(2**31 - 1)
    lines = io.StringIO(decode(path, encoding), newline=None).readlines()
    columns = normalised([text_column, label_column])
    headers = (
        (number, delimiter)
        for number, line in enumerate(lines)
        for delimiter in ",;\t|"
        if set(columns) <= set(normalised(line.rstrip().split(delimiter)))
    )
    skipped, delimiter = next(headers, (0, ""))
    if not delimiter:
        raise DataError(
            f"{path} has no header with the columns '{text_column}' and '{label_column}'; it starts with"
            f" {''.join(lines[:1]).strip()[:80]!r}. Add one, or use --text-column and --label-column"
        )

    rows = split_rows(path, "\n" * skipped + "".join(lines[skipped:]), delimiter)
    header = normalised(next(rows)[1])
    if any(header.count(column) != 1 for column in columns):
        raise DataError(f"{path}: the header must name '{text_column}' and '{label_column}' once each")
    width = max(number for number, name in enumerate(header) if name) + 1
    items, names = [], []
    for line, fields in rows:
        if normalised(fields) == header:
            continue
        if any(fields[width:]):
            raise DataError(
                f"{path}, line {line}: it has too many fields; quote a text that holds {delimiter!r}"
            )
        text, label = ((fields + [""] * width)[header.index(column)] for column in columns)
        if not text or not label:
            raise DataError(f"{path}, line {line}: it has no {label_column if text else text_column}")
        items.append(text)
        names.append(label)
    return Labelled(items, names)
