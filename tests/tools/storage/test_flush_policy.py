from types import SimpleNamespace

from kinswarm.tools.storage import flush_policy
from kinswarm.tools.storage.flush_policy import FlushPolicy


def test_size_limit_grows_to_maximum():
    policy, flushed_totals = FlushPolicy(30, 10, 100), []
    for _ in range(300):
        policy.add_pending(1)
        if policy.is_flush_due():
            policy.record_flush()
            flushed_totals.append(policy.total_size)
    assert flushed_totals == [10, 50, 150, 250]


def test_interval_grows_to_30_seconds(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(flush_policy, "time", clock)
    policy, flush_times = FlushPolicy(1, 10, 100), []
    for seconds in range(1000):
        clock.now = seconds
        if policy.is_flush_due():
            policy.record_flush()
            flush_times.append(seconds)
    assert flush_times[:3] == [2, 4, 6]
    assert flush_times[-1] - flush_times[-2] == 31
