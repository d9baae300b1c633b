"""Text as editors save it, and as a terminal may show it."""

import codecs

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


def normalise(data: bytes) -> bytes:
    """Turn wide encodings into UTF-8, drop byte-order marks, and end lines with a line feed.

    Other bytes stay as they are, since a rule may match on them. Raises ValueError for what is
    not text.
    """
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    if encoding is None and len(data) >= 2 and (data[0] == 0) != (data[1] == 0):
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        data = data.decode(encoding).encode() if encoding else data
    except UnicodeError:
        raise ValueError("it is not text. Save it as UTF-8") from None
    data = data.rstrip(b"\x1a")  # the end-of-file mark of DOS
    if b"\0" in data:
        raise ValueError("it is not text. Save it as UTF-8")
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # Joining files leaves a mark at the start of a line.
    return data.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")


def decode(data: bytes) -> str:
    """For a file of settings, where no byte matters for its own sake."""
    data = normalise(data)
    try:
        decoded = data.decode()
    except UnicodeDecodeError:
        decoded = data.decode("cp1252", errors="replace")
    return decoded.replace("\N{NO-BREAK SPACE}", " ")  # what copying from a web page indents with


def printable(text: object) -> str:
    """Keep control characters away from the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))
