"""Answers other members' questions to the alert store, as its owner, on standard input."""

import socket
from contextlib import suppress

from appliance.alerts import questions, store
from appliance.cluster import peers
from appliance.core import database, log
from appliance.core.errors import TandemError
from appliance.daemon import priority, stand_in


def main() -> None:
    log.start()
    priority.yield_to_packets()
    with (
        stand_in.stores(with_alerts=True) as stores,
        socket.socket(fileno=0) as daemon,
        suppress(peers.PeerError, ConnectionError),  # the daemon has ended
    ):
        while True:
            request = peers.receive(daemon)
            try:
                stores.catch_up()
                with suppress(database.Error):  # a full disk must not keep it from answering
                    store.index_earlier(stores.alerts)  # `tandem serve` may not be there to do it
                reply = questions.answer(request["question"], request["arguments"])
            except TandemError as error:
                reply = peers.refusal(error)
            peers.send(daemon, reply)


if __name__ == "__main__":
    main()
