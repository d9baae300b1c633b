"""Searching alerts by the words of their signatures and requests."""

import random
import ssl
from base64 import b64encode
from contextlib import suppress

import dpkt
import pytest

from appliance.alerts import queries, request_words, store
from appliance.alerts.filters import Filter
from appliance.alerts.queries import Query
from appliance.core import database
from event_records import alert, ends

REQUEST = (
    b"GET /shop/item.php?q=%24%7Bjndi%3Aldap HTTP/1.1\r\nhost: www.example.org\r\n"
    b"User-Agent: sqlmap/1.7\r\nCookie: secret\r\n\r\nUser-Agent: body"
)


@pytest.fixture
def db(own_state):
    with store.connect() as connection:
        yield connection


def add(db, *alerts):
    with database.transaction(db):
        store.add(db, [each | {"chain": "edge"} for each in alerts])


def named(signature, **more):
    made = alert(len(signature), **more)
    made["alert"]["signature"] = signature
    return made


def carrying(payload):
    return {"payload": b64encode(payload).decode()}


def client_hello(name):
    out = ssl.MemoryBIO()
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), out, False, name)
    with suppress(ssl.SSLWantReadError):
        client.do_handshake()
    return out.read()


def found(db, text, **more):
    return sorted(row[1] for row in Query(db, Filter(text=text, **more)).latest(10**6))


def test_words_are_found_in_any_order_in_the_signature_and_the_request(db):
    question = bytes(dpkt.dns.DNS(qd=[dpkt.dns.DNS.Q(name="raw.example.net")]))
    add(
        db,
        named("Log4Shell lookup in a URI", **carrying(REQUEST)),
        named(
            "Log4Shell in a header", http={"hostname": "bücher.test", "url": "/a", "http_port": 81}
        ),
        named("Query", dns={"queries": [{"rrname": "tunnel.example.net", "rrtype": "TXT"}]}),
        named("Handshake", tls={"sni": "bad.example.com", "ja3": {"hash": "ab12"}}),
        named("Snort's query", side=ends(dest_port=53), proto="UDP", **carrying(question)),
        named("Snort's handshake", **carrying(client_hello("raw.example.com"))),
        named("100% ${odd}", files=[{"filename": "/up.exe", "sha256": "cd34"}]),
    )
    cases = {"log4shell uri": [1], "URI log4": [1], "log4shell": [1, 2], '"uri lookup"': []}
    cases |= {'"lookup in"': [1], "sqlmap log4shell": [1], "jndi": [1], "secret": [], "body": []}
    cases |= {"http://www.example.org/shop/item.php": [1], "org.example": [], "sqlma": []}
    cases |= {"BÜCHER.test:81/a header": [2], "example.net": [3, 5], "example.com": [4, 6]}
    cases |= {
        "ab12": [4],
        "raw snort": [5, 6],
        "up.exe cd34": [7],
        "${ %": [7],
        "log4shell raw": [],
    }
    cases |= {"' OR 1": [], 'a" NOT "b': [], "*": [], "NEAR(": [], " ": [1, 2, 3, 4, 5, 6, 7]}
    assert {text: found(db, text) for text in cases} == cases


@pytest.mark.parametrize("odd", [None, 7, "é", [], [[[[["a"]]]]], {"url": {}, "sni": 1}, "\ud800"])
def test_an_alert_is_stored_whatever_its_request_holds(db, odd):
    add(db, alert(1, http=odd, dns=odd, payload=odd), alert(1, tls={"sni": odd}, dest_port=odd))
    assert found(db, "rule") == [1, 2]


def test_a_payload_may_be_cut_anywhere():
    for whole, port in ((REQUEST, 80), (client_hello("a.test"), 443), (b"\x3f" * 99, 53)):
        words = [
            request_words.of({"dest_port": port} | carrying(whole[:length]))
            for length in range(len(whole) + 1)
        ]
        assert words[0] == "" and bool(words[-1]) == (port != 53)


@pytest.mark.parametrize("narrow_max", [1, 10**6], ids=["by the index", "by each alert"])
def test_searches_agree_with_a_plain_list(db, monkeypatch, narrow_max):
    monkeypatch.setattr(queries, "NARROW_MAX", narrow_max)
    chance, words = random.Random(1), ["red", "green", "blue", "black"]
    model = [
        named(
            " ".join(chance.sample(words, 2)),
            age=chance.randrange(40) / 8,
            side=ends(src=f"10.0.0.{chance.randrange(2)}"),
            tls={"sni": ".".join(chance.sample(words, 2))},
        )
        for _ in range(400)
    ]
    add(db, *model)
    for text in ("red", "blue red", "red.green", "black green.red", "red green blue black"):
        for given in (
            {},
            {"address": "10.0.0.1"},
            {"up_to": "300", "since": model[0]["timestamp"]},
        ):
            fits = [
                (each["timestamp"], number)
                for number, each in enumerate(model[: int(given.get("up_to", 400))], 1)
                if all(
                    w in f"{each['alert']['signature']} {each['tls']['sni']}" for w in text.split()
                )
                and each["src_ip"] == given.get("address", each["src_ip"])
                and each["timestamp"] >= given.get("since", "")
            ]
            query, listed, before = Query(db, Filter(text=text, **given)), [], None
            while rows := query.latest(7, before):
                listed, before = listed + [row[1] for row in rows], rows[-1][:2]
            assert listed == [number for _, number in sorted(fits, reverse=True)], (text, given)
            assert query.histogram().total == len(fits)
            assert sum(each.count for each in query.groups(99).groups) == len(fits)


def test_the_index_shrinks_with_the_store(db):
    add(db, *(alert(1, age=9000, tls={"sni": f"host{n}.gone.test"}) for n in range(3000)))
    add(db, alert(1, tls={"sni": "host1.kept.test"}))
    store.set_fact(db, "settings", {"keep_days": 0.01})
    store.expire(db)
    assert (found(db, "host1"), found(db, "gone")) == ([3001], [])
    assert db.execute("SELECT sum(length(block)) FROM by_word_data").fetchone()[0] < 500
