"""The files in deploy/ pass their own validators, and keep their promises."""

import json
import os
import re
import shutil
import stat
import subprocess
import sys
from contextlib import ExitStack

import pytest
import yaml

from roclake.settings.load import load_settings
from tests.support.needs import ROOT, program
from tests.support.processes import free_ports, running, wait_until

DEPLOY = ROOT / "deploy"
SECRETS = ("POSTGRES_PASSWORD", "PREFECT_PASSWORD", "S3_ACCESS_KEY", "S3_SECRET_KEY")


def run(name, *args, **options):
    return subprocess.run([program(name), *args], capture_output=True, text=True, **options)


def passes(name, *args, **options):
    """Its output. A warning counts as a failure."""
    done = run(name, *args, **options)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def compose(secrets):
    folder = DEPLOY / "compose"
    files = ("--file", folder / "compose.yaml", "--env-file", folder / ".env.example")
    env = {"PATH": os.environ["PATH"]} | dict.fromkeys(secrets, "made-up")
    return run("docker-compose", *files, "config", "--format", "json", env=env)


@pytest.fixture(scope="module")
def services():
    done = compose(SECRETS)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.fixture(scope="module")
def manifests():
    return passes("kubectl", "kustomize", DEPLOY / "kubernetes")


def containers_of(manifests):
    deployments = [doc for doc in yaml.safe_load_all(manifests) if doc["kind"] == "Deployment"]
    return [c for doc in deployments for c in doc["spec"]["template"]["spec"]["containers"]]


def test_the_shell_scripts():
    in_ci = [path for path in ROOT.glob(".ci/*") if path.suffix != ".json"]
    scripts = [DEPLOY / "roclake-capture", DEPLOY / "slurm/nightly.sbatch", *in_ci]
    passes("shellcheck", *scripts)


def test_the_dockerfile():
    passes("hadolint", DEPLOY / "Dockerfile")
    lines = (DEPLOY / "Dockerfile").read_text().splitlines()
    assert [line for line in lines if line.startswith("USER")] == ["USER 10001:10001"]
    copied = {
        source
        for line in lines
        if line.startswith("COPY") and "--from" not in line
        for source in line.split()[1:-1]
    }
    sent = (DEPLOY / "Dockerfile.dockerignore").read_text().split()
    assert copied == {name[1:] for name in sent if name.startswith("!")}
    assert all((ROOT / source).exists() for source in copied)


def test_the_systemd_units(tmp_path):
    for unit in DEPLOY.glob("systemd/roclake-*"):
        # The validator wants the program to exist.
        text = unit.read_text().replace("/opt/roclake/bin/roclake", shutil.which("true"))
        (tmp_path / unit.name).write_text(text)

    passes("systemd-analyze", "verify", "--man=no", *tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["compose", "kubernetes", "slurm", "systemd"])
def test_each_has_settings_that_load_and_raise_the_cap(kind):
    assert load_settings(DEPLOY / kind / "settings.toml").caps.max_records == 100_000_000


def test_compose_has_no_public_port(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]

    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 2


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_password_of_its_own(missing):
    done = compose(set(SECRETS) - {missing})

    assert done.returncode != 0
    assert missing in done.stderr


def test_kubernetes_has_no_public_port_and_no_password(manifests):
    documents = list(yaml.safe_load_all(manifests))

    assert not {"Secret", "Ingress"} & {doc["kind"] for doc in documents}
    assert {doc["spec"].get("type") for doc in documents if doc["kind"] == "Service"} == {None}
    variables = [v for container in containers_of(manifests) for v in container.get("env", ())]
    secret = [v for v in variables if v["name"].endswith(("PASSWORD", "AUTH_STRING"))]
    assert [list(v["valueFrom"]) for v in secret] == [["secretKeyRef"]] * 4


def test_the_containers_use_only_settings_and_flags_that_exist(services, manifests, tmp_path):
    from distributed.cli import dask_scheduler, dask_worker
    from typer.main import get_command

    from roclake.cli.app import app

    parsers = {
        ("dask", "scheduler"): dask_scheduler.main,
        ("dask", "worker"): dask_worker.main,
        ("roclake", "serve"): get_command(app).commands["serve"],
    }
    containers = containers_of(manifests)
    commands = [s.get("command") for s in services.values()] + [c.get("args") for c in containers]
    ours = [command for command in commands if command and tuple(command[:2]) in parsers]
    for command in ours:
        parsers[tuple(command[:2])].make_context(command[1], command[2:])
    assert len(ours) == 6

    names = {name for service in services.values() for name in service.get("environment", ())}
    names |= {variable["name"] for c in containers for variable in c.get("env", ())}
    names |= {word.partition("=")[0] for word in (DEPLOY / "Dockerfile").read_text().split()}
    wanted = ", ".join(name for name in names if name.startswith("PREFECT_"))
    script = f"from prefect.settings import {wanted}"
    passes(sys.executable, "-c", script, env={"PREFECT_HOME": tmp_path})


def test_a_worker_may_use_its_containers_memory_on_a_node_with_many_cores(
    services, manifests, dask_cluster, tmp_path
):
    from dask.utils import parse_bytes

    service = services["worker"]
    [pod] = [c for c in containers_of(manifests) if c.get("args", ())[:2] == ["dask", "worker"]]
    workers = {
        "compose": (service["command"], service["environment"], service["deploy"]),
        "kubernetes": (pod["args"], {v["name"]: v["value"] for v in pod["env"]}, pod),
    }
    limits = {n: parse_bytes(w[2]["resources"]["limits"]["memory"]) for n, w in workers.items()}

    def memory_of(dask_worker):
        memory = dask_worker.memory_manager
        return dask_worker.name, (memory.memory_limit, memory.memory_pause_fraction)

    with dask_cluster(n_workers=0) as client, ExitStack() as stack:
        for name, (command, env, _) in workers.items():
            # What Dask detects in this container on a node with 32 cores.
            script = (
                "import dask.system; dask.system.CPU_COUNT = 32; import distributed.system; "
                f"distributed.system.MEMORY_LIMIT = {limits[name]}; "
                "from distributed.cli.dask_worker import main; main()"
            )
            local = [client.scheduler.address, "--host", "127.0.0.1", "--no-nanny", "--name", name]
            local += ["--dashboard-address", "127.0.0.1:0"]
            start = [sys.executable, "-c", script, *local, *command[3:]]
            env = {key: value for key, value in env.items() if key.startswith("DASK_")}
            stack.enter_context(running(start, tmp_path / "log", env=env, cwd=tmp_path))
        client.wait_for_workers(2, timeout=300)
        found = dict(client.run(memory_of).values())

    assert found == {name: (limit, False) for name, limit in limits.items()}


def test_under_the_units_umask_others_can_read_the_metrics_and_not_the_lake(filled, tmp_path):
    unit = (DEPLOY / "systemd/roclake-nightly.service").read_text()
    metrics = tmp_path / "roclake.prom"
    before = os.umask(int(re.search(r"^UMask=(\d+)", unit, re.MULTILINE)[1], 8))
    try:
        result = filled("dashboard", env={"ROCLAKE_REPORT__METRICS_FILE": str(metrics)})
    finally:
        os.umask(before)

    assert result.exit_code == 0, result.stderr
    assert metrics.stat().st_mode & stat.S_IROTH
    assert not (filled.lake / "dashboard/index.html").stat().st_mode & stat.S_IROTH


@pytest.fixture
def kubernetes(tmp_path):
    """The kubectl command for a real API server."""
    client, peer, port = free_ports(3)
    store, peers = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
    passes("openssl", "genrsa", "-out", tmp_path / "key", "2048")
    (tmp_path / "tokens").write_text("made-up-token,tests,1,system:masters\n")
    etcd = [
        *(program("etcd"), f"--listen-client-urls={store}", f"--advertise-client-urls={store}"),
        *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
        f"--initial-cluster=default={peers}",
    ]
    api_server = [
        *(program("kube-apiserver"), f"--etcd-servers={store}", f"--secure-port={port}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--cert-dir=."),
        *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"),
        *("--service-account-key-file=key", "--service-account-signing-key-file=key"),
        *("--service-account-issuer=https://127.0.0.1", "--token-auth-file=tokens"),
    ]
    kubectl = [
        *("kubectl", f"--server=https://127.0.0.1:{port}", "--token=made-up-token"),
        f"--certificate-authority={tmp_path}/apiserver.crt",
    ]
    env, log = {"HOME": tmp_path}, tmp_path / "log"
    with running(etcd, log, cwd=tmp_path), running(api_server, log, cwd=tmp_path) as server:

        def is_ready():
            assert server.poll() is None, log.read_text()[-2000:]
            return run(*kubectl, "get", "--raw=/readyz", env=env).returncode == 0

        wait_until(is_ready, "the API server", 600, pause=0.3)
        yield kubectl


def test_a_real_api_server_accepts_the_manifests_as_restricted_pods(
    kubernetes, manifests, tmp_path
):
    apply = [*kubernetes, "apply", "--validate=strict", "--warnings-as-errors", "--filename=-"]
    env = {"HOME": tmp_path}

    created = passes(*apply, input=manifests, env=env)
    as_root = manifests.replace("runAsUser: 10001", "runAsUser: 0")

    assert "PodSecurity" in run(*apply, input=as_root, env=env).stderr
    assert created.count(" created") == len(list(yaml.safe_load_all(manifests)))
