from types import SimpleNamespace

import pytest

from wce_lightning import console


@pytest.mark.parametrize(
    ("total", "lines"),
    [
        (5, ["Reading: 40%, 60 s left", "Reading: 80%, 20 s left"]),
        (3, ["Reading: 67%, 20 s left", "Reading: 4"]),
        (0, ["Reading: 2", "Reading: 4"]),
    ],
)
def test_slow_work_logs_the_time_left_apart_from_results(monkeypatch, capsys, total, lines):
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=iter(range(0, 200, 20)).__next__))
    monkeypatch.setattr(console, "_LOG_EVERY_SECONDS", 30)
    assert list(console.progress("abcde", "Reading", total)) == list("abcde")
    printed = capsys.readouterr()
    assert printed.err.splitlines() == lines and printed.out == ""
