"""How chains, marks, rule sets and lists are named."""

import re

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}")
