"""Several hosts: processes on loopback, and in network namespaces that the tests make."""

import contextlib
import signal
import socket
import subprocess
import time
import uuid

import pandas as pd
import pytest

from hgnn_jax import InputError, MultiTaskClassifier, load
from hgnn_jax.cli.distributed import HOST_LOST
from hgnn_jax.cli.exits import TERMINATED
from hgnn_jax.training import hosts
from tests.helpers import assert_trees_close, finish, start, table, write_images
from tests.needs import unavailable
from tests.training.test_resuming import TASK, X, Y, adapter, wait_for

LOST = [HOST_LOST.line]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.mark.parametrize(
    ("host", "listens_on"),
    [
        ("127.0.0.1", "127.0.0.1"),
        ("localhost", "127.0.0.1"),
        ("[::1]", "::1"),
        ("10.0.0.5", "10.0.0.5"),
        ("node1", ""),
    ],
)
def test_the_coordinator_listens_everywhere_only_when_it_is_given_by_name(host, listens_on):
    place = hosts.find_place(f"{host}:1234,2,1")
    assert (place.listens_on, place.address, place.hosts, place.rank) == (listens_on, f"{host}:1234", 2, 1)


@pytest.mark.parametrize("where", ["node,2,0", "node:1,2,2", "node:1,2", "node:70000,2,0", ":1,2,0"])
def test_a_malformed_place_is_refused(where):
    with pytest.raises(InputError, match="HOST:PORT,COUNT,INDEX"):
        hosts.find_place(where)


@pytest.mark.parametrize(
    ("visible", "tasks", "own", "more", "gpus"),
    [
        ("0,1,2,3", "1(x2)", 0, {}, [0, 1, 2, 3]),
        ("0,1,2,3", "4(x2)", 2, {}, [2]),
        ("0,1,2,3", "1,2", 1, {}, [2, 3]),
        ("2,3", "2(x2)", 1, {"SLURM_GPUS_PER_TASK": "2"}, None),
        ("2,3", "2(x2)", 1, {"SLURM_GPUS_ON_NODE": "4"}, None),
        ("3", "4(x2)", 3, {}, None),
        ("", "1(x2)", 0, {}, None),
    ],
)
def test_under_slurm_the_tasks_share_out_every_gpu(monkeypatch, visible, tasks, own, more, gpus):
    job = {"JOB_ID": 1, "STEP_NODELIST": "node[01-02]", "NTASKS": 8, "PROCID": 5, "NODEID": 1}
    for name, value in (job | {"LOCALID": own, "STEP_TASKS_PER_NODE": tasks}).items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    for name, value in (more | {"CUDA_VISIBLE_DEVICES": visible}).items():
        monkeypatch.setenv(name, value)
    assert hosts.find_place("auto") == hosts.Place("node01", 61441, 8, 5, gpus)


def test_a_port_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="already in use"):
        hosts.join_hosts(hosts.Place("127.0.0.1", taken.getsockname()[1], 2, 0))


@pytest.mark.slow
def test_hosts_that_cannot_meet_end_with_one_line(tmp_path):
    script = "from hgnn_jax.training import hosts; hosts.JOIN_SECONDS = 2\n" + ENDLESS
    alone = [start("-c", script, tmp_path, "--distributed", f"127.0.0.1:{free_port()},2,{i}") for i in (0, 1)]
    with running(alone):
        first, second = (lines[-1] for lines in last_words(alone, [1, 1]))
    assert "gave up waiting for the same command to start on host 1" in first
    assert "gave up waiting" in second and "the first is to listen at 127.0.0.1" in second


@contextlib.contextmanager
def running(processes):
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()


def two_hosts(*arguments):
    port = free_port()
    with running([start(*arguments, f"127.0.0.1:{port},2,{i}", devices=2) for i in range(2)]) as both:
        return [finish(host) for host in both]


def fit_both(folder):
    settings = {"steps": 20, "batch_size": 13, "checkpoint_dir": f"{folder}/hgnn-checkpoints"}
    hgnn = MultiTaskClassifier("dmtl", "hgnn", optimizer="sgd", hidden=8, **settings).fit(X, Y, TASK)
    return {"hgnn": hgnn, "rada": adapter(f"{folder}/rada-checkpoints", steps=20).fit(X, Y, X + 1)}


@pytest.mark.slow
def test_two_processes_with_two_devices_each_give_one_devices_parameters(tmp_path):
    script = f"""import sys, jax
from hgnn_jax.training import hosts
hosts.join_hosts(hosts.find_place(sys.argv[1]))
assert (jax.device_count(), jax.local_device_count()) == (4, 2)
from tests.training.test_hosts import fit_both
for name, model in fit_both({str(tmp_path)!r}).items():
    model.save({str(tmp_path)!r} + f"/{{name}}{{jax.process_index()}}")"""
    two_hosts("-c", script)
    for name, model in fit_both(tmp_path / "alone").items():
        assert_trees_close(load(tmp_path / f"{name}0").params_, model.params_, 1e-5)
        assert not (tmp_path / f"{name}1").exists()


@pytest.mark.slow
def test_the_command_on_two_hosts_shares_images_and_only_the_first_reports(tmp_path, random_weights, cli):
    write_images(tmp_path, ["source/cat", "source/dog", "target"], each=5, seed=77)
    arguments = ["adapt", tmp_path / "source", tmp_path / "target", "--method", "source_only", "--steps", 5]
    arguments += ["--backbone", "resnet18", "--weights", random_weights, "--image-size", 32, "--out"]
    first, second = two_hosts("-m", "hgnn_jax", *arguments, tmp_path / "two", "--distributed")
    assert "Did it help" in first and "Did it help" not in second
    cli(*arguments, tmp_path / "one")
    pd.testing.assert_frame_equal(
        *(pd.read_csv(tmp_path / f"{n}/predictions.csv") for n in ("one", "two")), atol=1e-4
    )


def ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True, capture_output=True)


@pytest.fixture
def machines(tmp_path):
    """Two namespaces joined by veth. As on Debian, each machine's own name means loopback to itself."""
    names = [f"hgnn-{uuid.uuid4().hex[:8]}" for _ in range(2)]
    with contextlib.ExitStack() as stack:
        try:
            for name in names:
                ip(f"netns add {name}")
                stack.callback(ip, f"netns delete {name}")
            ip(f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}")
        except (OSError, subprocess.CalledProcessError):
            unavailable("network namespaces need Linux, root and iproute2")
        for i, name in enumerate(names):
            for setting in (f"address add 10.77.0.{i + 1}/24 dev wire", "link set wire up", "link set lo up"):
                ip(f"-n {name} {setting}")
            known = f"127.0.0.1 localhost\n127.0.1.1 node{i}\n10.77.0.{2 - i} node{1 - i}\n"
            (tmp_path / f"hosts{i}").write_text(known)
        yield names


def on_both(machines, folder, *arguments):
    def on_machine(i):
        named = f'mount --bind {folder}/hosts{i} /etc/hosts && hostname node{i} && exec "$@"'
        return start(
            *arguments,
            *("--checkpoint-seconds", 0, "--distributed", f"node0:4000,2,{i}"),
            within=["ip", "netns", "exec", machines[i], "unshare", "--uts", "sh", "-c", named, "sh"],
            JAX_COMPILATION_CACHE_DIR="",
            HGNN_JAX_CACHE=folder / f"home{i}",
        )

    return running([on_machine(0), on_machine(1)])


def last_words(both, statuses):
    since = time.monotonic()
    said = [finish(*each).splitlines() for each in zip(both, statuses, strict=True)]
    print(f"both had ended after {time.monotonic() - since:.1f} s")
    return [[line for line in lines if not line.startswith(("[Gloo]", "note: waiting"))] for lines in said]


@pytest.mark.slow
def test_on_two_machines_a_killed_host_ends_the_other_and_a_rerun_gives_one_hosts_result(
    machines, tmp_path, cli
):
    table().to_csv(tmp_path / "data.csv", index=False)
    command = ["multitask", tmp_path / "data.csv", "--label", "outcome", "--task", "site", "--quiet"]
    command += [
        "--augment",
        "none",
        "--optimizer",
        "sgd",
        "--hidden",
        8,
        "--steps",
        200,
        "--seeds",
        1,
        "--out",
    ]
    one, two = tmp_path / "one", tmp_path / "two"
    with on_both(machines, tmp_path, "-m", "hgnn_jax", *command, two) as both:
        wait_for(two / "work/*/*/latest.json", both[0])
        both[1].kill()
        assert last_words(both, [1, -signal.SIGKILL]) == [LOST, []]
    with on_both(machines, tmp_path, "-m", "hgnn_jax", *command, two) as both:
        assert ["Did it help" in finish(host) for host in both] == [True, False]
    cli(*command, one)
    assert_trees_close(load(two).params_, load(one).params_, 1e-4)
    pd.testing.assert_frame_equal(
        pd.read_csv(one / "results.csv"), pd.read_csv(two / "results.csv"), atol=1e-4
    )
    assert not list(tmp_path.glob("home*/compiled"))


# Far quicker to start than a command.
ENDLESS = """import argparse, jax, numpy, pathlib, sys, time
from jax.experimental import multihost_utils
from hgnn_jax.cli import options, running
parser = argparse.ArgumentParser()
parser.add_argument("mark")
options.add_running(parser)
def command(args):
    while multihost_utils.process_allgather(numpy.ones(1)).sum() == 2:
        pathlib.Path(args.mark).touch()
        time.sleep(0.01)
sys.exit(running.run(command, parser.parse_args()))"""


@pytest.mark.parametrize("mishap", ["first killed", "cable cut", "terminated"])
@pytest.mark.slow
def test_whatever_befalls_one_machine_the_other_ends_with_one_line(machines, tmp_path, mishap):
    with on_both(machines, tmp_path, "-c", ENDLESS, tmp_path / "mark") as both:
        wait_for(tmp_path / "mark", both[0])
        if mishap == "first killed":
            both[0].kill()
            assert last_words(both, [-signal.SIGKILL, 1]) == [[], LOST]
        elif mishap == "cable cut":
            ip(f"-n {machines[1]} link set wire down")
            assert last_words(both, [1, 1]) == [LOST, LOST]
        else:
            both[1].terminate()
            assert last_words(both, [1, 143]) == [LOST, [TERMINATED.line]]
