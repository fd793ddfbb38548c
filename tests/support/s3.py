"""A real S3 server, SeaweedFS, on loopback and with made-up credentials."""

import json
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.needs import program
from tests.support.processes import free_ports, running, wait_until

KEY, SECRET = "made-up-access-key", "made-up-secret-0f9a7c"
BUCKET = "roclake"


@dataclass(frozen=True)
class S3Server:
    endpoint: str

    @property
    def env(self):
        """The usual variables, and none of the developer's own settings."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": "/dev/null",
            "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
        }

    @property
    def fs(self):
        """Plain s3fs, to look at the store without roclake's code."""
        from s3fs import S3FileSystem

        return S3FileSystem(
            endpoint_url=self.endpoint, key=KEY, secret=SECRET, use_listings_cache=False
        )

    def url(self):
        """A new, empty folder."""
        return f"s3://{BUCKET}/{uuid.uuid4().hex[:12]}"

    def upload(self, folder):
        """Copy a local folder to a new one, and return its URL."""
        url = self.url()
        for file in Path(folder).rglob("*"):
            if file.is_file():
                self.fs.put_file(str(file), f"{url}/{file.relative_to(folder)}")
        return url


@contextmanager
def seaweedfs():
    weed = program("weed")
    services = [f"-{name}.port" for name in ("s3", "master", "volume", "filer")]
    ports = dict(zip([*services, *(f"{s}.grpc" for s in services)], free_ports(8), strict=True))
    identity = {
        "name": "tests",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    with tempfile.TemporaryDirectory(prefix="seaweedfs-") as folder, ExitStack() as stack:
        for name in ("s3", "master", "volume", "filer"):  # no option moves these sockets
            socket = Path(f"/tmp/seaweedfs-{name}-grpc-{ports[f'-{name}.port.grpc']}.sock")
            stack.callback(socket.unlink, missing_ok=True)
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = {
            **ports,
            "-dir": folder,
            "-ip": "127.0.0.1",
            "-ip.bind": "127.0.0.1",
            "-master.telemetry": "false",
            "-master.raftHashicorp": "true",  # elects itself sooner
            "-master.volumeSizeLimitMB": 256,
            "-volume.max": 64,
            "-volume.minFreeSpace": 0,
            "-filer.localSocket": f"{folder}/filer.sock",
            "-s3.localSocket": f"{folder}/s3.sock",
            "-s3.config": f"{folder}/s3.json",
            "-s3.port.iceberg": 0,
        }
        command = [weed, "server", "-s3", *(f"{name}={value}" for name, value in options.items())]
        log = Path(folder, "log")
        with running(command, log, cwd=folder) as process:
            server = S3Server(f"http://127.0.0.1:{ports['-s3.port']}")

            def takes_writes():
                assert process.poll() is None, log.read_text()[-2000:]
                try:
                    server.fs.makedirs(BUCKET, exist_ok=True)
                    server.fs.pipe_file(f"{BUCKET}/ready", b"yes")
                except Exception:
                    return False
                return True

            wait_until(takes_writes, "SeaweedFS")
            yield server
