"""The files of made-up web sites. Random words would trip no fast pattern, so the text is real:
scripts, style sheets and prose that every installation has, in markup such as sites use."""

import base64
import html
import json
import re
from collections.abc import Iterable
from pathlib import Path
from pydoc_data.topics import topics
from random import Random

from appliance.bench.measure import UnavailableError

_CHARTS = Path("/usr/share/javascript/chart.js")
_OWN_PAGES = Path(__file__).parents[2] / "webui" / "static"
_MAGIC = {
    "jpg": b"\xff\xd8\xff\xe0\0\x10JFIF\0\1\1\0\0\1\0\1\0\0\xff\xdb\0C\0",
    "png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1\x90\0\0\1\x2c\x08\6\0\0\0",
    "gif": b"GIF89a\1\0\1\0\x80\0\0",
    "webp": b"RIFF\0\0\1\0WEBPVP8 ",
    "woff2": b"wOF2\0\1\0\0",
}

_HEAD = """<!DOCTYPE html>
<html lang="en" class="no-js"><head>
<meta charset="utf-8"><meta http-equiv="X-UA-Compatible" content="IE=edge">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title><meta name="description" content="{text}">
<meta property="og:title" content="{title}"><meta property="og:url" content="http://{host}/{slug}">
<link rel="canonical" href="http://{host}/{slug}"><link rel="shortcut icon" href="/favicon.ico">
<link rel="stylesheet" type="text/css" href="/static/css/{id}.css" media="all">
<script type="text/javascript" src="/static/js/{id}.js" defer></script>
<script>(function(w,d){{w.dataLayer=w.dataLayer||[];var s=d.createElement('script');s.async=true;
s.src='//stats.{host}/tag.js?id={id}&r='+encodeURIComponent(document.referrer)+'&z='+Math.random();
document.getElementsByTagName('head')[0].appendChild(s);if(/Mobile/.test(navigator.userAgent))
d.documentElement.className='mobile';if(document.cookie.indexOf('consent=')<0)
setTimeout(function(){{window.location.hash='consent'}},{number})}})(window,document);</script>
</head><body class="page page-{number}"><div id="main" class="container">
"""
_BLOCKS = {
    '<h2 id="{slug}">{title}</h2>\n<p>{text} <a href="/{slug}.html">{title}</a></p>\n': 30,
    '<p class="article-body__text">{text}</p>\n': 30,
    '<li class="menu-item menu-item-{number}"><a href="http://{host}/{slug}/" '
    'title="{title}"><span>{title}</span></a></li>\n': 40,
    '<div class="card col-md-4" data-id="{id}"><a href="/news/{number}/{slug}?utm_source=home">'
    '<img src="http://static.{host}/images/{id}.jpg" alt="{title}" width="640" height="360" '
    'loading="lazy"></a><div class="card-body"><h3>{title}</h3><p>{text}</p></div></div>\n': 20,
    '<table class="table"><tr><td style="text-align:left;width:50%">{title}</td>'
    "<td>&nbsp;{number}</td></tr></table><!-- {slug} -->\n": 5,
    '<button type="button" class="btn btn-primary" onclick="share(\'{id}\');return false;">'
    '<img src="data:image/png;base64,{icon}" alt="">{title}</button>\n': 2,
    '<form action="/search.php" method="post"><input type="hidden" name="token" value="{id}">'
    '<input type="text" name="q" placeholder="{title}"><input type="submit" value="Search">'
    "</form>\n": 1,
    '<iframe src="http://ads.{host}/frame?slot={number}" width="300" height="250" '
    'frameborder="0" scrolling="no" style="border:0"></iframe>\n': 1,
}


def _joined(paths: Iterable[Path]) -> str:
    try:
        return "".join(path.read_text() for path in sorted(paths))
    except OSError as error:
        raise UnavailableError(f"the web workload is made from {error.filename}: {error}") from None


class Content:
    """Each method gives about `size` bytes, before compression."""

    def __init__(self, dice: Random) -> None:
        self._dice = dice
        prose = " ".join(" ".join(topics[name].split()) for name in sorted(topics))
        self._sentences = re.findall(r"[A-Z][\w ,;()\"'-]{30,300}\.", prose)
        minified, own = _joined([_CHARTS / "chart.min.js"]), _joined(_OWN_PAGES.rglob("*.js"))
        own_minified = re.sub(r"\s*([-+=,;:?(){}<>|&])\s*", r"\1", own)
        self._scripts = minified + own_minified + _joined([_CHARTS / "chart.js"]) + minified + own
        self._styles = _joined(_OWN_PAGES.rglob("*.css"))

    def _text(self, sentences: int) -> str:
        first = self._dice.randrange(len(self._sentences) - sentences)
        return " ".join(self._sentences[first : first + sentences])

    def _words(self, count: int) -> list[str]:
        return re.findall(r"[a-z]+", self._text(2).lower())[:count]

    def slug(self) -> str:
        return "-".join(self._words(self._dice.randint(2, 5)))

    def token(self, size: int) -> str:
        return self._dice.randbytes(size).hex()

    def _fields(self, host: str) -> dict[str, str]:
        return {
            "host": host,
            "id": self.token(6),
            "number": str(self._dice.randrange(100_000)),
            "slug": self.slug(),
            "title": " ".join(self._words(6)).capitalize(),
            "text": html.escape(self._text(self._dice.randint(1, 4))),
        }

    def page(self, host: str, size: int) -> bytes:
        page = _HEAD.format_map(self._fields(host))
        page += f"<style>{self.style(size // 20).decode()}</style>\n"
        while len(page) < 0.85 * size:
            [block] = self._dice.choices(list(_BLOCKS), list(_BLOCKS.values()))
            icon = base64.b64encode(self.binary("png", 400)).decode()
            page += block.format(icon=icon, **self._fields(host))
        inline = self.script(size // 7)
        return b"%s</div><script>%s</script></body></html>\n" % (page.encode(), inline)

    def script(self, size: int) -> bytes:
        start = self._dice.randrange(len(self._scripts))
        return (self._scripts[start:] + self._scripts)[:size].encode()

    def style(self, size: int) -> bytes:
        """Rules come again under other selectors, as in a framework's sheet."""
        rules, sheet = self._styles.split("}\n"), ""
        while len(sheet) < size:
            sheet += f".{self.slug()} {' '.join(self._dice.choice(rules).split())}}}"
        return sheet.encode()

    def records(self, host: str, size: int) -> bytes:
        """JSON, as a site's API gives it."""
        items = [
            {"url": f"http://{host}/{self.slug()}", "tags": self._words(3), "published": True}
            | self._fields(host)
            for _ in range(1 + size // 450)
        ]
        return json.dumps({"status": "ok", "data": items}, separators=(",", ":")).encode()

    def binary(self, ending: str, size: int) -> bytes:
        """An image or a font, which is compressed already."""
        return _MAGIC[ending] + self._dice.randbytes(size)
