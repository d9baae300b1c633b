"""How chains, marks, rule sets and lists are named."""

import re

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}")
NAME_ADVICE = "a name has up to 32 letters, digits, - and _, and starts with a letter or a digit"
