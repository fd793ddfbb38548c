"""A real Prefect server on loopback, with a password, and what its UI would show."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.support.needs import ROOT
from tests.support.processes import free_ports, running, wait_until

USER, PASSWORD = "tests", "made-up-password-71c2"
PREFECT = [sys.executable, "-m", "prefect"]
NO_TELEMETRY = {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
}


@dataclass(frozen=True)
class PrefectServer:
    url: str
    home: Path

    @property
    def env(self):
        return {
            "PREFECT_API_URL": self.url,
            "PREFECT_API_AUTH_STRING": f"{USER}:{PASSWORD}",
            "PREFECT_HOME": str(self.home),
            "PYTHONPATH": str(ROOT),
            **NO_TELEMETRY,
        }

    def request(self, method, path, body=None):
        """The server answers 503 while its SQLite is locked, and its own client asks again too."""

        def answered():
            url, auth = self.url + path, (USER, PASSWORD)
            response = httpx.request(method, url, json=body, auth=auth, timeout=120)
            return response.status_code != 503 and response

        return wait_until(answered, "Prefect's database", 120, pause=0.5)

    def get(self, path):
        return self.request("GET", path).raise_for_status().json()

    def post(self, path, **body):
        return self.request("POST", path, body).raise_for_status().json()

    def deployment(self, name):
        """None until it is registered."""
        response = self.request("GET", f"/deployments/name/{name}")
        return response.json() if response.is_success else None

    def trigger(self, name, **parameters):
        path = f"/deployments/{self.deployment(name)['id']}/create_flow_run"
        return self.post(path, parameters=parameters, state={"type": "SCHEDULED"})

    def finished(self, run):
        def ended():
            now = self.get(f"/flow_runs/{run['id']}")
            return now["state_type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and now

        return wait_until(ended, "the run's end", 800, pause=0.3)

    def last_run(self):
        started = {"start_time": {"is_null_": False}}
        return self.post("/flow_runs/filter", flow_runs=started, sort="START_TIME_DESC")[0]

    def artifacts(self, run):
        """Their data, by type."""
        found = self.post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [run["id"]]}})
        return {artifact["type"]: artifact["data"] for artifact in found}


def migrate(home):
    """Create Prefect's database in a folder, which is a third of the cost of a first flow run."""
    env = os.environ | {"PREFECT_HOME": str(home), **NO_TELEMETRY}
    command = [*PREFECT, "server", "database", "upgrade", "--yes"]
    subprocess.run(command, env=env, check=True, capture_output=True)
    return home


@contextmanager
def prefect_server(home):
    [port] = free_ports(1)
    server = PrefectServer(f"http://127.0.0.1:{port}/api", home)
    env = os.environ | server.env | {"PREFECT_SERVER_API_AUTH_STRING": f"{USER}:{PASSWORD}"}
    command = [*PREFECT, "server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui"]
    with running(command, home / "log", env=env, cwd=home) as process:

        def answers():
            assert process.poll() is None, (home / "log").read_text()[-2000:]
            try:
                return server.request("GET", "/health").is_success
            except httpx.TransportError:
                return False

        wait_until(answers, "Prefect", 600, pause=0.5)
        yield server
