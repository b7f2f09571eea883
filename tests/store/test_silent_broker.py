import socket

import pytest

from recallq import Client, Fact
from recallq.requests import Turn


def test_a_broker_that_never_answers_is_tried_once_and_does_not_move_the_deadline(client, server):
    client.remember("alice", [Fact(text="x")])
    with socket.create_server(("127.0.0.1", 0)) as silent:
        with Client(server.url, broker_url=f"redis://127.0.0.1:{silent.getsockname()[1]}") as sender:
            assert sender.store.jobs.submit("alice", "turn", Turn(message="hi", deadline=0.1)) == 0
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
