"""Debian's Docker and Podman under the real role. Booting is the cost, so it is one story."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from .hosts import GATEWAY, ZONE, Host, Lan, wait_until

# `web` is on the engine's default network, and `app` and `db` on one of the user's.
# The host's own service is on 8099.
START = """
engine=$(hostname)
install -D /usr/bin/busybox /srv/box/busybox
install -D /seed/index.html /srv/box/www/index.html
tar -C /srv/box -c . | $engine import - box
$engine network create apps
serve() {
  $engine run --detach --restart always --stop-signal KILL "$@" box /busybox httpd -f -h /www
}
serve --name web --publish 8080:80
serve --name app --network apps
serve --name db --network apps --publish 8081:80
cat >/etc/systemd/system/own.service <<UNIT
[Service]
ExecStart=/usr/bin/busybox httpd -f -p 8099 -h /srv/box/www
[Install]
WantedBy=multi-user.target
UNIT
systemctl enable --now own
"""
# As a Proxmox container resolves, and as Podman must be set where BIND has port 53.
WITHOUT_RESOLVED = f"""
systemctl disable --now systemd-resolved
rm /etc/resolv.conf && echo 'nameserver {GATEWAY}' >/etc/resolv.conf
podman stop --all
printf '[network]\\ndns_bind_port=1053\\n' >>/etc/containers/containers.conf
"""


@pytest.fixture
def hosts(tmp_path: Path) -> Iterator[list[Host]]:
    with ExitStack() as cleanup:
        lan = Lan(tmp_path, cleanup)
        yield [Host(lan, "docker", 21, cleanup), Host(lan, "podman", 22, cleanup)]


def on_each(hosts: list[Host], do: Callable[[Host], object]) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(do, hosts))


def reaches(host: Host, container: str, address: str, seconds: int = 20) -> bool:
    fetch = f"/busybox timeout {seconds} /busybox wget -qO- http://{address}/"
    return host.call(f"{host.engine} exec {container} {fetch}").stdout == "hello"


def containers_work(host: Host) -> None:
    for port in (8080, 8081):
        assert host.lan.reaches(f"{host.ip}:{port}"), (host.engine, port)
    assert reaches(host, "app", "db"), host.engine
    # Only the lab's server knows the first name. Each answer is beyond the host.
    for container in ("web", "app"):
        for name in (f"nas.{ZONE}", "mirror.outside.example"):
            assert reaches(host, container, name), (host.engine, container, name)


def own_service_is_closed(host: Host) -> None:
    assert host.sh("busybox wget -qO- http://127.0.0.1:8099/") == "hello"
    assert not host.lan.reaches(f"{host.ip}:8099"), host.engine
    assert not reaches(host, "app", f"{host.ip}:8099", seconds=2), host.engine


def rules_outlast_the_firewalls_service(host: Host) -> None:
    before = host.sh("nft --stateless list ruleset").splitlines()
    host.sh("systemctl reload baseline-firewall; systemctl restart baseline-firewall")
    assert sorted(host.sh("nft --stateless list ruleset").splitlines()) == sorted(before)


def reboot(host: Host) -> None:
    host.reboot()
    host.wait_for_boot()
    running = f"{host.engine} ps --quiet --filter status=running"
    wait_until(lambda: len(host.sh(running).split()) == 3, "the containers")


def test_containers_work_behind_the_firewall_through_a_reload_and_a_reboot(
    hosts: list[Host],
) -> None:
    docker, podman = hosts
    lan = docker.lan
    on_each(hosts, Host.wait_for_boot)
    lan.baseline(hosts)
    on_each(hosts, lambda host: host.sh(START))
    on_each(hosts, rules_outlast_the_firewalls_service)
    on_each(hosts, containers_work)

    on_each(hosts, reboot)
    on_each(hosts, containers_work)
    on_each(hosts, own_service_is_closed)
    # These two go through Docker's proxy, which is a process of the host.
    assert not lan.reaches(f"[{docker.ipv6}]:8080")
    assert not reaches(docker, "app", f"{docker.ip}:8080", seconds=2)
    assert reaches(podman, "app", f"{podman.ip}:8080")

    on_each(hosts, lambda host: host.sh(WITHOUT_RESOLVED))
    lan.baseline(
        hosts,
        baseline_add_ports_web=[{"port": 8080}],
        baseline_add_ports_db=[{"port": 8081, "from": ["10.99.0.0/24"]}],
        baseline_add_trusted_interfaces_containers=["docker0", "podman0"],
    )
    # A container takes the host's resolvers when it starts.
    on_each(hosts, lambda host: host.sh(f"{host.engine} restart web app db"))
    on_each(hosts, containers_work)
    on_each(hosts, own_service_is_closed)
    assert lan.reaches(f"[{docker.ipv6}]:8080")
    assert reaches(docker, "app", f"{docker.ip}:8080")
    for host in hosts:
        assert reaches(host, "web", f"{host.ip}:8099"), host.engine
