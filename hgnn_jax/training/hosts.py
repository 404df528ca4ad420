"""A process's place in a run on several hosts, and joining JAX's part of that run."""

import glob
import ipaddress
import os
import re
import socket
from collections.abc import Mapping
from typing import NamedTuple

import jax

from hgnn_jax.core.errors import InputError
from hgnn_jax.training.slices import ALONE

JOIN_SECONDS = 300  # that a host waits for the others, as JAX does
SILENT_SECONDS = 5  # before it says so
HEARTBEAT_SECONDS = 12  # of silence, after which a host counts as dead
_FORM = re.compile(r"\[?(?P<host>.+?)\]?:(?P<port>\d{1,5}),(?P<hosts>\d+),(?P<rank>\d+)")
_LAST_PORT = 65535


class Place(NamedTuple):
    first_host: str
    port: int
    hosts: int  # one for each process
    rank: int
    gpus: list[int] | None = None  # None: all that it can see

    @property
    def address(self) -> str:
        return _with_port(self.first_host, self.port)

    @property
    def listens_on(self) -> str:
        """The first host's listening address; empty (all) for a name, which there may mean loopback."""
        if chosen := os.environ.get("JAX_COORDINATOR_BIND_ADDRESS"):
            return chosen.rpartition(":")[0].strip("[]")
        try:
            return str(ipaddress.ip_address(self.first_host))
        except ValueError:
            return "127.0.0.1" if self.first_host == "localhost" else ""


def _with_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def waiting_for(others: str) -> str:
    return f"waiting up to {JOIN_SECONDS} seconds for the same command to start on {others}"


def gave_up_on(others: str, is_slice: bool) -> str:
    advice = (
        "Run it on all workers at once (gcloud's --worker=all); or on this one alone, with JAX_PLATFORMS=cpu "
        f"or, for its own chips, {ALONE}"
        if is_slice
        else "Start it on all hosts, and see that they can reach the first"
    )
    return f"gave up waiting for the same command to start on {others}. {advice}"


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def slurm_gpus(job: Mapping[str, str]) -> list[int] | None:
    """This task's share of the GPUs that it sees. JAX would take one, and leave the rest idle."""
    listed = job.get("CUDA_VISIBLE_DEVICES")
    visible = len(glob.glob("/dev/nvidia[0-9]*") if listed is None else re.findall("[^,]+", listed))
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", job.get("SLURM_STEP_TASKS_PER_NODE", "1"))  # as in 2(x3),1
    by_node = [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]
    tasks, own = by_node[int(job.get("SLURM_NODEID", 0)) % len(by_node)], int(job["SLURM_LOCALID"])
    is_bound = "SLURM_GPUS_PER_TASK" in job or visible < int(job.get("SLURM_GPUS_ON_NODE", tasks))
    if is_bound:  # Slurm has shared them out already
        return None
    return list(range(own * visible // tasks, (own + 1) * visible // tasks)) or None


def _parsed(text: str) -> Place:
    found = _FORM.fullmatch(text)
    if not found or int(found["rank"]) >= int(found["hosts"]) or not 0 < int(found["port"]) <= _LAST_PORT:
        raise InputError(f"--distributed takes HOST:PORT,COUNT,INDEX with INDEX below COUNT, not {text!r}")
    return Place(found["host"], int(found["port"]), int(found["hosts"]), int(found["rank"]))


def find_place(where: str) -> Place:
    """This process's place, from `HOST:PORT,COUNT,INDEX`, or with `auto` from Cloud TPU, Slurm or MPI."""
    if where != "auto":
        return _parsed(where)
    from jax._src.clusters import ClusterEnv  # the public call does not return until all have connected

    address, hosts, rank, gpus = ClusterEnv.auto_detect_unset_distributed_params(
        os.environ.get("JAX_COORDINATOR_ADDRESS"), None, None, None, None, JOIN_SECONDS
    )
    if None in (address, hosts, rank):
        raise InputError(
            "this is no Cloud TPU, Slurm or Open MPI job; give --distributed HOST:PORT,COUNT,INDEX"
        )
    if "JAX_LOCAL_DEVICE_IDS" in os.environ:  # JAX reads the user's choice itself
        gpus = None
    elif "SLURM_STEP_NODELIST" in os.environ and "OMPI_COMM_WORLD_RANK" not in os.environ:
        gpus = slurm_gpus(os.environ)
    return _parsed(f"{address},{hosts},{rank}")._replace(gpus=list(gpus) if gpus else None)


def _name_will_do(own_address: str) -> bool:
    """Whether others reach this machine at the address of its own name, where Gloo listens by default."""
    try:
        return _is_loopback(socket.gethostbyname(socket.gethostname())) == _is_loopback(own_address)
    except OSError:
        return False


def _move_gloo_to(address: str) -> None:
    """Makes Gloo, which connects CPUs, listen at `address`. JAX has no setting for that."""
    from jax._src import distributed, xla_bridge
    from jaxlib import _jax

    def cpu_client() -> object:
        client = distributed.global_state.client
        assert client is not None
        return xla_bridge.make_cpu_client(_jax.make_gloo_tcp_collectives(client, hostname=address))

    xla_bridge.register_backend_factory("cpu", cpu_client, fail_quietly=False)  # type: ignore[arg-type]


def _own_address(place: Place) -> str:
    """An address at which the other hosts reach this one. They tell the first host which is its own."""
    from jax._src import distributed

    client = distributed.global_state.client
    assert client is not None
    if place.rank:
        family, kind, *_, first = socket.getaddrinfo(place.first_host, place.port, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as route:
            route.connect(first)  # sends nothing
            own = str(route.getsockname()[0])
        client.key_value_set(f"hgnn-jax/first-host/{place.rank}", str(first[0]))
        if not _is_loopback(own):
            return own
    keys = (f"hgnn-jax/first-host/{rank}" for rank in range(1, place.hosts))
    seen_as = (client.blocking_key_value_get(key, 1000 * JOIN_SECONDS) for key in keys)
    return next((address for address in seen_as if not _is_loopback(address)), "127.0.0.1")


def _check_port(place: Place) -> None:
    """Refuses an address that the first host cannot listen on, where JAX would crash."""
    family = socket.AF_INET6 if ":" in place.listens_on else socket.AF_INET
    try:
        socket.create_server((place.listens_on, place.port), family=family).close()
    except OSError as error:
        raise InputError(f"host 0 cannot listen on {place.address}: {error.strerror}") from error


def join_hosts(place: Place) -> None:
    """Connects this process to the others, and waits until all are there."""
    if place.rank == 0:
        _check_port(place)
    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM for itself
    jax.distributed.initialize(
        coordinator_address=place.address,
        coordinator_bind_address=_with_port(place.listens_on or "::", place.port),
        num_processes=place.hosts,
        process_id=place.rank,
        local_device_ids=place.gpus,
        cluster_detection_method="deactivate",
        initialization_timeout=JOIN_SECONDS,
        heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
    )
    if not _name_will_do(address := _own_address(place)):
        _move_gloo_to(address)
