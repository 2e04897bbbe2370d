import pytest

import understudy
from subjects import Subject


@pytest.fixture(scope="session")
def subject():
    """One for all tests, since each must leave it serving."""
    with understudy.Supervised(Subject, backend="host") as supervised:
        yield supervised


@pytest.fixture
def no_failover(subject):
    subject.echo(None)
    before = subject.info().generation
    yield
    subject.echo(None)
    assert subject.info().generation == before


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path / "gate")
    yield gate
    gate.open()


class Gate:
    """`Subject.hold` stays in its call until this opens."""

    def __init__(self, path):
        self.path = path

    def arrivals(self):
        return [int(line) for line in self.path.read_text().split()] if self.path.exists() else []

    def open(self):
        self.path.with_suffix(".open").touch()
