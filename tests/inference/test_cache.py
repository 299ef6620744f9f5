from concurrent.futures import ThreadPoolExecutor

import pytest

from marine_perception.inference import cache
from marine_perception.inference.cache import CacheEntry, get_cache_directory

KEY = ("model", "10.3", "Orin")


@pytest.fixture(autouse=True)
def temporary_cache_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_read_same_key_returns_contents():
    CacheEntry(*KEY).write(b"engine")
    assert CacheEntry(*KEY).read() == b"engine"


@pytest.mark.parametrize("key", [("changed", "10.3", "Orin"), ("model", "11.0", "Orin"), ("model", "10.3", "H100")])
def test_read_different_key_returns_none(key):
    CacheEntry(*KEY).write(b"engine")
    assert CacheEntry(*key).read() is None


def test_read_truncated_file_returns_none():
    entry = CacheEntry(*KEY)
    entry.write(b"engine")
    entry.path.write_bytes(entry.path.read_bytes()[:-1])
    assert entry.read() is None


def test_write_over_size_limit_evicts_oldest_entries(monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 300)
    for index in range(10):
        CacheEntry(index).write(bytes(100))
    assert CacheEntry(9).read() == bytes(100)
    assert len(list(get_cache_directory().iterdir())) <= 3


def test_write_unwritable_directory_logs_warning(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    CacheEntry(*KEY).write(b"engine")
    assert "was not cached" in caplog.text


def test_write_concurrent_threads_all_succeed(monkeypatch, caplog):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 1500)
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda index: CacheEntry(index // 8).write(bytes(1000)), range(40)))
    assert not caplog.text
    assert len(list(get_cache_directory().iterdir())) == 1
