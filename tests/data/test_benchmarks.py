"""Finding, downloading and verifying the benchmarks, against a server on the loopback address."""

import dataclasses
import http.server
import io
import threading
import zipfile

import pytest

from hgnn_jax.core.errors import InputError
from hgnn_jax.data import benchmarks
from hgnn_jax.data.reading import read
from tests.helpers import write_images


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A tiny stand-in for Office-31. The test may change what the server sends."""
    files = write_images(
        tmp_path / "copy", [f"{d}/images/{c}" for d in ("amazon", "dslr") for c in "ab"], each=2
    )

    def archive(files):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as zipped:
            zipped.writestr("repository-commit/README.md", "")
            for file in files:
                zipped.write(file, f"repository-commit/data/Office31/{file.relative_to(tmp_path / 'copy')}")
        return buffer.getvalue()

    state = {"body": archive(files), "short": archive(files[1:]), "cut": None, "requests": 0}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            state["requests"] += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(state["body"])))
            self.end_headers()
            self.wfile.write(state["body"][: state["cut"]])

        def log_message(self, *args):
            pass

    server = state["server"] = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    tiny = dataclasses.replace(
        benchmarks.BENCHMARKS["office31"],
        sizes={"amazon": 4, "dslr": 4},
        digest=benchmarks.content_digest(read(tmp_path / "copy")),
        url=f"http://127.0.0.1:{server.server_port}/zip/commit",
    )
    monkeypatch.setitem(benchmarks.BENCHMARKS, "office31", tiny)
    monkeypatch.setenv("HGNN_JAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield state
    server.shutdown()
    server.server_close()


def test_downloads_once(served):
    assert [len(read("office31")), len(read("office31/dslr")), served["requests"]] == [8, 4, 1]


@pytest.mark.parametrize("fault", ["cut off", "corrupt$", "corrupt: its contents", "could not download"])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(served, tmp_path, fault):
    if fault == "could not download":
        served["server"].shutdown()
        served["server"].server_close()
    flipped = served["body"][:2000] + b"x" * 50 + served["body"][2050:]
    served |= {"cut off": {"cut": 5000}, "corrupt$": {"body": flipped}}.get(fault, {"body": served["short"]})
    with pytest.raises(InputError, match=fault.replace("$", r"\.") + ".*HGNN_JAX_DATA.*--data"):
        benchmarks.load("office31")
    assert list((tmp_path / "cache" / "data").iterdir()) == []


def test_a_local_copy_is_preferred_and_verified_by_content(served, tmp_path, monkeypatch):
    copy = (tmp_path / "copy").rename(tmp_path / "office31")
    (copy / "amazon").rename(copy / "Amazon")
    monkeypatch.setenv("HGNN_JAX_DATA", str(tmp_path))
    assert (benchmarks.load("office31").names, served["requests"]) == (["amazon", "dslr"], 0)
    (copy / "dslr/images/a/0.png").rename(copy / "dslr/images/b/9.png")
    with pytest.raises(InputError, match="altered or in other folders"):
        benchmarks.load("office31", copy)
    assert len(benchmarks.load("office31", copy, verify=False)) == 8


@pytest.mark.parametrize(("name", "rows"), [("office_caltech", 2533), ("office31", 4110), ("sarcos", 14000)])
@pytest.mark.slow
def test_the_real_benchmarks_verify(real_data, name, rows):
    assert len(benchmarks.load(name, real_data / name)) == rows
