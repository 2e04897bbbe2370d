"""Runs an example as its user would. usage: test_examples.py PROGRAM CLASS"""
import http.client
import os
import resource
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
import unittest

PROGRAM = sys.argv.pop(1)
DEADLINE = 30


def run(*arguments):
    return subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, timeout=DEADLINE)


def wait_for(condition):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never held")
        time.sleep(0.005)


class Hello(unittest.TestCase):
    def test_the_counter_restarts_with_fresh_state_and_keeps_its_mail(self):
        result = run()
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stdout, r": the total is 42\n$")
        self.assertIn("counter", result.stderr)


class Conversations(unittest.TestCase):
    def timeline(self, guard):
        result = run("--device", "host", "--guard", guard)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertIn("79 of 79 replies equal the CPU's", result.stdout)
        self.assertEqual(result.stdout.count("is guilty"), 1, result.stdout)
        return result.stdout

    def test_with_guards_the_bad_client_harms_no_other(self):
        timeline = self.timeline("on")
        self.assertRegex(timeline, "conversation 0 is guilty.*a read of 4 bytes is out of bounds")
        self.assertIn("0 of 7 innocent conversations were harmed; faults contained: 1, "
                      "contexts lost: 0", timeline)

    def test_without_guards_the_others_lose_their_caches_and_are_told_apart(self):
        timeline = self.timeline("off")
        self.assertIn("conversation 0 is guilty", timeline)
        for number in range(1, 8):
            self.assertIn(f"conversation {number} is innocent, and has lost its cache", timeline)
        self.assertIn("7 of 7 innocent conversations were harmed; faults contained: 0", timeline)

    def test_bad_usage_gets_one_line_that_names_the_cause(self):
        for arguments in (["--frob"], ["extra"], ["--guard"], ["--guard", "yes"]):
            result = run(*arguments)
            self.assertEqual((result.returncode, result.stdout), (2, ""), arguments)
            (line,) = result.stderr.splitlines()
            self.assertIn(arguments[-1], line)


class Tree(unittest.TestCase):
    def test_each_strategy_restarts_its_own_set_in_order(self):
        restarted = {"one_for_one": "b", "one_for_all": "abc", "rest_for_one": "bc"}
        workers = [f"{branch}/{letter}" for branch in restarted for letter in "abc"]
        expected = ["The tree starts in order"] + [f"  start {worker}" for worker in workers]
        for branch, letters in restarted.items():
            expected.append(f"{branch}/b fails")
            for letter in reversed(letters):
                reason = "UST_E_FAILED" if letter == "b" else "UST_E_SHUTDOWN"
                expected.append(f"  stop  {branch}/{letter}: {reason}")
            expected += [f"  start {branch}/{letter}" for letter in letters]
        expected.append("The tree stops in reverse")
        expected += [f"  stop  {worker}: UST_E_SHUTDOWN" for worker in reversed(workers)]
        result = run()
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(result.stdout.splitlines(), expected)


class Client:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), DEADLINE)
        self.answers = self.socket.makefile("rb")

    def say(self, data):
        self.socket.sendall(data)
        return self.answers.readline()

    def close(self):
        self.answers.close()
        self.socket.close()


class Server(unittest.TestCase):
    def setUp(self):
        self.errors = tempfile.TemporaryFile()
        self.addCleanup(self.errors.close)

    def start(self, descriptors=256):
        def limit():
            resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))

        self.server = subprocess.Popen(
            [PROGRAM, "0"], stdout=subprocess.PIPE, stderr=self.errors, text=True, preexec_fn=limit
        )
        self.addCleanup(self.server.communicate)
        self.addCleanup(self.server.kill)
        banner = self.server.stdout.readline()
        self.assertRegex(banner, r"^listening on 127\.0\.0\.1:\d+$", self.log())
        self.port = int(banner.split(":")[1])
        self.status_port = int(self.server.stdout.readline().split("127.0.0.1:")[1])

    def stop(self, how=signal.SIGTERM):
        self.server.send_signal(how)
        self.assertEqual(self.server.wait(DEADLINE), 0, self.log())
        self.assertEqual(self.server.stdout.read(), "stopped\n")

    def log(self):
        return os.pread(self.errors.fileno(), 1 << 20, 0).decode()

    def connect(self):
        client = Client(self.port)
        self.addCleanup(client.close)
        return client


class LineServer(Server):
    def test_crashes_and_resets_leave_other_connections_alone(self):
        self.start()
        bystander = self.connect()
        for number in range(1, 11):  # more than a supervisor's default budget
            self.assertEqual(self.connect().say(b"crash\n"), b"")
            rude = self.connect()
            rude.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            rude.socket.sendall(b"unread\n" * 100)
            rude.close()
            self.assertEqual(bystander.say(b"here\n"), b"%d here\n" % number)
        self.assertEqual(self.connect().say(b"quit\n"), b"")
        self.stop()
        self.assertEqual(self.log().count("failed"), 10, self.log())

    def test_lines_may_be_split_joined_empty_or_end_in_crlf(self):
        self.start()
        client = self.connect()
        self.assertEqual(client.say(b"one\r\n\nth"), b"1 one\n")
        self.assertEqual(client.answers.readline(), b"2 \n")
        self.assertEqual(client.say(b"r\0e\n"), b"3 thr\0e\n")
        self.stop()

    def test_an_overlong_line_gets_one_error_and_the_connection_goes_on(self):
        self.start()
        client = self.connect()
        self.assertEqual(client.say(b"x" * 4095 + b"\n"), b"1 " + b"x" * 4095 + b"\n")
        for size in (4096, 20000):
            self.assertEqual(client.say(b"x" * size + b"\n"), b"error: a line may have 4096 bytes\n")
        self.assertEqual(client.say(b"short\n"), b"2 short\n")
        self.stop()

    def test_a_client_that_reads_late_loses_nothing_and_holds_up_nobody(self):
        self.start()
        slow = self.connect()
        line = b"y" * 3999 + b"\n"
        sent = 0
        while select.select([], [slow.socket], [], 0.2)[1]:  # until the server stops reading
            sent += slow.socket.send(line[sent % len(line) :])
            self.assertLess(sent, 1 << 28, "the server buffers without limit")
        self.assertEqual(self.connect().say(b"hello\n"), b"1 hello\n")
        slow.socket.shutdown(socket.SHUT_WR)
        expected = [b"%d %s" % (number + 1, line) for number in range(sent // len(line))]
        self.assertTrue(slow.answers.readlines() == expected)
        self.stop()

    def test_clients_beyond_the_descriptor_limit_wait_their_turn(self):
        self.start(descriptors=32)
        clients = [self.connect() for _ in range(40)]
        wait_for(lambda: "further clients must wait" in self.log())
        for client in clients:
            self.assertEqual(client.say(b"turn\n"), b"1 turn\n")
            client.close()
        self.stop()

    def test_accepting_resumes_after_descriptors_run_out_unexpectedly(self):
        self.start()
        first = self.connect()
        self.assertEqual(first.say(b"before\n"), b"1 before\n")
        resource.prlimit(self.server.pid, resource.RLIMIT_NOFILE, (3, 256))
        second = self.connect()
        wait_for(lambda: "cannot take a client: Too many open files" in self.log())
        self.assertEqual(first.say(b"during\n"), b"2 during\n")
        resource.prlimit(self.server.pid, resource.RLIMIT_NOFILE, (256, 256))
        self.assertEqual(second.say(b"after\n"), b"1 after\n")
        self.stop()

    def test_sigint_closes_open_connections(self):
        self.start()
        client = self.connect()
        self.assertEqual(client.say(b"open\n"), b"1 open\n")
        self.stop(signal.SIGINT)
        self.assertEqual(client.answers.read(), b"")

    def test_a_bad_or_busy_port_is_named(self):
        for arguments in ([], [""], ["http"], ["65536"], ["-1"], ["0", "x"], ["1", "2", "3"]):
            result = run(*arguments)
            self.assertEqual((result.returncode, result.stderr[:6]), (2, "usage:"), arguments)
        self.start()
        for arguments in ([str(self.port)], ["0", str(self.port)]):
            result = run(*arguments)
            self.assertEqual(result.returncode, 1)
            self.assertIn(f"port {self.port}: Address already in use", result.stderr)
        self.stop()


class Status(Server):
    def setUp(self):
        super().setUp()
        self.start()
        self.await_health(200, "ok")

    def get(self, path, method="GET"):
        page = http.client.HTTPConnection("127.0.0.1", self.status_port, timeout=DEADLINE)
        try:
            page.request(method, path)
            answer = page.getresponse()
            return answer.status, answer.read().decode()
        finally:
            page.close()

    def await_health(self, status, words):
        wait_for(lambda: self.get("/healthz") == (status, words + "\n"))

    def visit(self):
        visitor = Client(self.status_port)
        self.addCleanup(visitor.close)
        return visitor

    def test_both_ports_are_on_loopback_alone(self):
        with open("/proc/net/tcp", encoding="ascii") as table:
            listeners = {row[1] for row in map(str.split, table) if row[3] == "0A"}
        loopback = struct.unpack("I", socket.inet_aton("127.0.0.1"))[0]
        self.assertLessEqual({f"{loopback:08X}:{port:04X}"
                              for port in (self.port, self.status_port)}, listeners)

    def test_the_metrics_follow_connections_and_restarts(self):
        self.assertEqual(self.connect().say(b"fail acceptor\nfail nobody\n"), b"1 fail nobody\n")
        lines = {'understudy_actor_restarts_total{actor="acceptor"} 1',
                 'understudy_actors{state="idle"} 4'}
        wait_for(lambda: lines < set(self.get("/metrics?x=1")[1].splitlines()))
        self.stop()

    def test_a_stuck_handler_is_unhealthy_until_it_returns_even_if_it_leaves_no_thread(self):
        clients = [self.connect() for _ in range(min(len(os.sched_getaffinity(0)), 64))]
        for client in clients:
            self.assertEqual(client.say(b"first\n"), b"1 first\n")
        for client in clients:
            client.socket.sendall(b"stall\n")
        self.await_health(503, "a handler is stuck")
        self.assertEqual(self.get("/metrics")[0], 200)
        for client in clients:
            client.close()
        self.await_health(200, "ok")
        self.stop()

    def test_it_is_unhealthy_while_it_shuts_down(self):
        client = self.connect()
        client.socket.sendall(b"stall\n")
        self.await_health(503, "a handler is stuck")
        self.server.terminate()
        self.await_health(503, "shutting down")
        client.close()
        self.assertEqual(self.server.wait(DEADLINE), 0, self.log())

    def test_an_acceptor_that_waits_for_its_restart_is_unhealthy(self):
        self.connect().socket.sendall(b"fail acceptor\n" * 10)
        self.await_health(503, "the acceptor is not running")
        self.stop()

    def test_it_is_unhealthy_while_connections_waits_for_its_restart(self):
        clients = []

        def is_unhealthy():  # each failure doubles the backoff, so no poll is too slow to see one
            if not clients or select.select([clients[-1].socket], [], [], 0)[0]:
                clients.append(self.connect())
                clients[-1].socket.sendall(b"fail connections\n")
            return self.get("/healthz") == (503, "the acceptor is not running\n")

        wait_for(is_unhealthy)
        self.stop()

    def fill(self):
        """Starts a server with room for four clients, and returns as many."""
        self.stop()
        self.start(descriptors=32)
        clients = [self.connect() for _ in range(4)]
        for client in clients:
            self.assertEqual(client.say(b"in\n"), b"1 in\n")
        return clients

    def test_a_full_server_is_unhealthy_until_a_client_leaves(self):
        clients = self.fill()
        self.await_health(503, "there is no room for another client")
        clients[0].close()
        self.await_health(200, "ok")
        self.stop()

    def test_a_restarted_acceptor_knows_of_the_clients_from_before(self):
        clients = self.fill()
        clients[0].socket.sendall(b"fail acceptor\n")
        lines = {'understudy_actor_restarts_total{actor="acceptor"} 1',
                 'understudy_actor_state{actor="acceptor",state="idle"} 1'}
        wait_for(lambda: lines < set(self.get("/metrics")[1].splitlines()))
        self.await_health(503, "there is no room for another client")
        waiting = self.connect()
        clients[1].close()
        self.assertEqual(waiting.say(b"turn\n"), b"1 turn\n")
        self.stop()

    def test_a_failed_tree_is_unhealthy_and_fails_the_program(self):
        self.assertEqual(self.connect().say(b"fail root\n"), b"")
        self.await_health(503, "the tree has failed")
        self.server.terminate()
        self.assertEqual(self.server.wait(DEADLINE), 1, self.log())

    def test_bad_requests_are_refused_and_silent_visitors_keep_nobody_out(self):
        for _ in range(20):
            self.visit().socket.sendall(b"GET /hea")
        self.assertEqual(self.get("/")[0], 404)
        self.assertEqual(self.get("/healthz", "DELETE")[0], 405)
        for request, status in [(b"\n\n", 400), (b"\0\xff\r\n\r\n", 400), (b"GET /\r\n\r\n", 400),
                                (b"x" * 8192, 431)]:
            self.assertEqual(self.visit().say(request)[:12], b"HTTP/1.1 %d" % status, request[:9])
        slow = self.visit()
        slow.socket.sendall(b"HEAD /metrics HTTP/1.0\r\n\r")
        self.await_health(200, "ok")
        self.assertEqual(slow.say(b"\n"), b"HTTP/1.1 200 OK\r\n")
        self.assertTrue(slow.answers.read().endswith(b"\r\n\r\n"))
        self.stop()


if __name__ == "__main__":
    unittest.main(verbosity=2)
