"""/healthz while a supervisor is down. usage: test_health.py PROGRAM"""
import http.client
import select
import sys
import unittest
from contextlib import closing
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from test_examples import DEADLINE, Server, wait_for


class Health(Server):
    def health(self):
        page = http.client.HTTPConnection("127.0.0.1", self.status_port, timeout=DEADLINE)
        with closing(page):
            page.request("GET", "/healthz")
            answer = page.getresponse()
            return answer.status, answer.read()

    def test_it_is_unhealthy_while_connections_waits_for_its_restart(self):
        self.start()
        clients = []

        def is_unhealthy():  # each failure doubles the backoff, so no poll is too slow to see one
            if not clients or select.select([clients[-1].socket], [], [], 0)[0]:
                clients.append(self.connect())
                clients[-1].socket.sendall(b"fail connections\n")
            return self.health() == (503, b"the acceptor is not running\n")

        wait_for(is_unhealthy)
        self.stop()


if __name__ == "__main__":
    unittest.main(verbosity=2)
