import numpy as np
import pytest

from gbcli.runtime import cache, draws
from gbcli.runtime.errors import DataError
from gbcli.runtime.files import atomic_write
from gbcli.runtime.threads import map_in_order, use_threads


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    target = tmp_path / "model.gbm"
    target.write_text("earlier")
    with pytest.raises(DataError, match="No space"), atomic_write(str(target)) as stream:
        stream.write(b"half")
        raise OSError(28, "No space left on device")
    assert (target.read_text(), list(tmp_path.iterdir())) == ("earlier", [target])


def test_a_write_keeps_permissions_and_follows_a_link(tmp_path):
    target, link = tmp_path / "private", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    with atomic_write(str(link)) as stream:
        stream.write(b"new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o600)


def test_draws_depend_only_on_their_stream_and_position():
    key = draws.stream(1, "rows", 2)
    whole = draws.uniforms(key, 100_000)
    assert draws.uniforms(key, 10, first=500).tolist() == whole[500:510].tolist()
    assert np.histogram(whole, 10, (0, 1))[0] == pytest.approx(10_000, rel=0.04)
    assert abs(np.corrcoef(whole, draws.uniforms(draws.stream(1, "rows", 3), 100_000))[0, 1]) < 0.02


@pytest.mark.parametrize("threads", [1, 3])
def test_map_in_order(threads):
    use_threads(threads)
    assert list(map_in_order(abs, range(0, -50, -1))) == list(range(50))


def test_two_first_runs_cannot_swap_their_compiled_code(tmp_path):
    """Both read an empty index, and the first one's index is the last to be written."""
    first, second = (cache.caching.IndexDataCacheFile(str(tmp_path), "kernel", "stamp") for _ in range(2))
    first.save("narrow", "code for narrow")
    index = (tmp_path / "kernel.nbi").read_bytes()
    (tmp_path / "kernel.nbi").unlink()
    second.save("wide", "code for wide")
    (tmp_path / "kernel.nbi").write_bytes(index)
    assert (first.load("narrow"), first.load("wide")) == ("code for narrow", None)
