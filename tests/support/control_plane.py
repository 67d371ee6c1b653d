"""The `control_plane` fixture: real etcd, kube-apiserver and kube-controller-manager on loopback.

It has no kubelet or scheduler. Tests that use it are skipped without `--kubernetes DIR`.
"""

import json
import secrets
import ssl
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest
import trustme

from support.daemons import find_free_port
from support.waiting import wait_until

_CONTROLLERS = (
    "job,ttl-after-finished,garbagecollector,serviceaccount,pvc-protection,statefulset,resourcequota"
)


class ControlPlane:
    """`http`, `kubectl` and `helm` act as the cluster's administrator."""

    def __init__(self, bin_directory, directory):
        self.bin_directory, self.directory = Path(bin_directory), directory
        self.url = f"https://127.0.0.1:{find_free_port()}"
        self.token = secrets.token_hex(16)
        self.ca_file = directory / "ca.pem"
        self.kubeconfig = self.write_kubeconfig(directory / "admin.kubeconfig", self.token)
        self.processes = []

    def start(self, stack):
        directory, authority = self.directory, trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        certificate = authority.issue_cert("127.0.0.1")
        certificate.cert_chain_pems[0].write_to_path(directory / "server.pem")
        certificate.private_key_pem.write_to_path(key_file := directory / "server.key")
        (directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        etcd_url, peer_url = (f"http://127.0.0.1:{find_free_port()}" for _ in range(2))
        self._start_component(
            stack,
            "etcd",
            f"--data-dir={directory}/etcd",
            f"--listen-client-urls={etcd_url}",
            f"--advertise-client-urls={etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
        )
        self._start_component(
            stack,
            "kube-apiserver",
            f"--etcd-servers={etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={httpx.URL(self.url).port}",
            f"--tls-cert-file={directory}/server.pem",
            f"--tls-private-key-file={key_file}",
            f"--token-auth-file={directory}/tokens.csv",
            f"--service-account-key-file={key_file}",
            f"--service-account-signing-key-file={key_file}",
            f"--service-account-issuer={self.url}",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--authorization-mode=RBAC",
            "--endpoint-reconciler-type=none",
        )
        self.http = stack.enter_context(
            httpx.Client(
                base_url=self.url,
                headers={"Authorization": f"Bearer {self.token}"},
                verify=ssl.create_default_context(cafile=self.ca_file),
                trust_env=False,
                timeout=60,
            )
        )
        wait_until(self._is_ready, 120)
        self._start_component(
            stack,
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={_CONTROLLERS}",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=200",
        )

    def write_kubeconfig(self, path, token, namespace="default"):
        cluster = {"server": self.url, "certificate-authority": str(self.ca_file)}
        context = {"cluster": "test", "user": "test", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        }
        path.write_text(json.dumps(config))
        return path

    def create_namespace(self):
        """Create a namespace that enforces the `restricted` Pod Security level, and return its name."""
        name = f"test-{secrets.token_hex(4)}"
        metadata = {"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        self.http.post("/api/v1/namespaces", json={"metadata": metadata}).raise_for_status()
        wait_until(lambda: self.http.get(f"/api/v1/namespaces/{name}/serviceaccounts/default").is_success, 90)
        return name

    def create_token(self, namespace, service_account):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token"
        return self.http.post(path, json={"spec": {}}).raise_for_status().json()["status"]["token"]

    def list_objects(self, namespace, plural, **params):
        groups = {"jobs": "apis/batch/v1", "statefulsets": "apis/apps/v1"}
        path = f"/{groups.get(plural, 'api/v1')}/namespaces/{namespace}/{plural}"
        return self.http.get(path, params=params).raise_for_status().json()["items"]

    def run_program(self, name, *arguments, stdin=None):
        """Run `kubectl` or `helm`, and return its `CompletedProcess`."""
        env = {"KUBECONFIG": str(self.kubeconfig), "HOME": str(self.directory)}
        command = [self.bin_directory / name, *map(str, arguments)]
        return subprocess.run(command, env=env, input=stdin, capture_output=True, text=True, check=False)

    def _start_component(self, stack, name, *arguments):
        with (self.directory / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                [self.bin_directory / name, *arguments], env={}, cwd=self.directory, stdout=log, stderr=log
            )
        stack.callback(process.wait)
        stack.callback(process.kill)
        self.processes.append(process)

    def _is_ready(self):
        for process in self.processes:
            assert process.poll() is None, f"{process.args[0]} exited; see its log in {self.directory}"
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").is_success
        return False


@contextmanager
def start_control_plane(bin_directory, directory):
    with ExitStack() as stack:
        control_plane = ControlPlane(bin_directory, directory)
        control_plane.start(stack)
        yield control_plane


def pytest_addoption(parser):
    parser.addoption(
        "--kubernetes",
        metavar="DIR",
        help="run the Kubernetes tests with etcd, kube-apiserver, kube-controller-manager and helm from DIR",
    )


@pytest.fixture(scope="session")
def control_plane(request, tmp_path_factory):
    if not (bin_directory := request.config.getoption("--kubernetes")):
        pytest.skip("needs --kubernetes DIR")
    directory = tmp_path_factory.mktemp("control-plane")
    with start_control_plane(Path(bin_directory).resolve(), directory) as control_plane:
        yield control_plane
