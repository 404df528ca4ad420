"""A TPU slice, simulated: its description comes from loopback, and its devices never start alone."""

import http.server
import os
import sys
import threading

import pytest

from hgnn_jax import InputError
from hgnn_jax.cli.distributed import on_all_hosts
from hgnn_jax.core.io import files
from hgnn_jax.training.slices import ALONE
from tests.helpers import finish, start, table
from tests.training.test_hosts import free_port, running

ON_A_SLICE = """import os, sys, time, jax
from jax._src import xla_bridge
from jax._src.clusters import cloud_tpu_cluster
from hgnn_jax.training import hosts, sharing
del os.environ["TPU_SKIP_MDS_QUERY"]
cloud_tpu_cluster.running_in_cloud_tpu_vm = True
def tpu():
    if not jax.distributed.is_initialized() and "TPU_PROCESS_BOUNDS" not in os.environ:
        time.sleep(1000)
    raise RuntimeError("the CPU stands in")
xla_bridge.register_backend_factory("tpu", tpu, priority=300)
hosts.JOIN_SECONDS, hosts.SILENT_SECONDS = int(os.environ["JOIN"]), float(os.environ["SILENT"])
sharing.PATIENCE_SECONDS = 0.5
"""
COMMAND = "from hgnn_jax.cli.main import main; sys.exit(main(sys.argv[1:]))"
TRAINING = ["--label", "outcome", "--task", "site", "--augment", "none", "--steps", 20, "--seeds", 1]


@pytest.fixture
def worker(monkeypatch):
    """Starts a script on one of two workers."""
    servers, port = [], free_port()
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    def on(index, script, *arguments, join=60, silent=60, **more):
        facts = {"agent-worker-number": str(index), "worker-network-endpoints": "a:1:127.0.0.1,b:2:127.0.0.2"}

        class Metadata(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(facts.get(self.path.rpartition("/")[2], "").encode())

            def log_message(self, *arguments):
                pass

        servers.append(server := http.server.HTTPServer(("127.0.0.1", 0), Metadata))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {"GCE_METADATA_IP": f"127.0.0.1:{server.server_port}", "JAX_COORDINATOR_PORT": port}
        settings |= {"JAX_PLATFORMS": "", "JOIN": join, "SILENT": silent}
        return start("-c", ON_A_SLICE + script, *arguments, **settings | more)

    yield on
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.mark.slow
def test_commands_that_need_no_pod_run_on_one_workers_cpu(worker, tmp_path, cli):
    table().to_csv(data := tmp_path / "data.csv", index=False)
    cli("multitask", data, *TRAINING, "--out", run := tmp_path / "run")
    for command in (
        ["inspect", data],
        ["predict", run, data, "--out", tmp_path / "answers.csv"],
        ["export", run, "--out", tmp_path / "model.jax"],
    ):
        assert f"so this runs on the CPU; to use this host's chips alone, set {ALONE}" in finish(
            worker(1, COMMAND, *command)
        )
    assert (tmp_path / "answers.csv").read_text() == cli("predict", run, data)
    selfcheck = "import runpy; runpy.run_module('experiments.selfcheck', run_name='__main__')"
    said = finish(worker(1, selfcheck, "--only", "export"))
    assert "runs on the CPU" in said and "All 1 passed" in said
    own_chips = dict(each.split("=") for each in ALONE.split())
    assert "runs on the CPU" not in finish(worker(1, COMMAND, "inspect", data, **own_chips))


@pytest.mark.parametrize(
    ("index", "script", "other"),
    [
        (0, COMMAND, "127.0.0.2"),
        (1, COMMAND, "127.0.0.1"),
        (0, "import hgnn_jax; hgnn_jax.MultiTaskClassifier().fit([[0], [1]], [0, 1])", "127.0.0.2"),
    ],
    ids=["first", "second", "in Python"],
)
@pytest.mark.slow
def test_training_on_one_worker_says_whom_it_waits_for_and_gives_up(worker, tmp_path, index, script, other):
    arguments = "multitask", "data.csv", *TRAINING, "--out", tmp_path / "run"
    first, *_, last = finish(worker(index, script, *arguments, join=2, silent=0.2), 1).splitlines()
    assert first.endswith(f"waiting up to 2 seconds for the same command to start on '{other}'")
    assert f"gave up waiting for the same command to start on '{other}'" in last and "--worker=all" in last
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("outs", "more", "cause"),
    [("ab", [], "the hosts do not share"), ("aa", ["--hidden", 9], "different data or settings")],
)
@pytest.mark.slow
def test_workers_join_without_a_flag_and_refuse_to_train_apart(worker, tmp_path, outs, more, cause):
    table().to_csv(data := tmp_path / "data.csv", index=False)
    command = "multitask", data, *TRAINING, "--quiet", "--out"
    both = [
        worker(0, COMMAND, *command, tmp_path / outs[0]),
        worker(1, COMMAND, *command, tmp_path / outs[1], *more),
    ]
    with running(both):
        for host in both:
            (line,) = (each for each in finish(host, 1).splitlines() if not each.startswith("[Gloo]"))
            assert cause in line
    assert list(tmp_path.iterdir()) == [data]


@pytest.mark.parametrize(
    ("given", "used"),
    [
        (r"C:\Users\me\cache", r"\\?\C:\Users\me\cache"),
        ("D:/short/../cache", r"\\?\D:\cache"),
        (r"\\server\share\cache", r"\\?\UNC\server\share\cache"),
        (r"\\?\C:\cache", r"\\?\C:\cache"),
    ],
)
def test_on_windows_the_cache_has_no_limit_on_a_paths_length(monkeypatch, given, used):
    monkeypatch.setenv("HGNN_JAX_CACHE", given)
    monkeypatch.setattr(sys, "platform", "win32")
    assert str(files.cache_folder()) == used


def test_on_windows_several_hosts_are_refused(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(InputError, match="needs Linux or macOS"):
        on_all_hosts(print, "127.0.0.1:1234,2,0", None)
