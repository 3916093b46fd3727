"""One VM's life under `baobab up staging`. Booting is dear, so each test goes on from the last.

`make test-vm` runs this file. Its name keeps a plain `pytest` from collecting it.
"""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from . import agent, lab
from .gateway import ADDRESS as GATEWAY
from .gateway import OUTSIDE, WRONG_ANSWER, Gateway
from .lab import ADDRESS, ZONE, baobab, on_vm, run
from .qemu import BRIDGE, Guest


@pytest.fixture(scope="module", autouse=True)
def gateway(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Gateway]:
    assert "PROXMOX_URL" in os.environ, "this needs a network of its own: run `make test-vm`"
    lab.cut_down()
    gateway = Gateway(tmp_path_factory.mktemp("gateway"))
    with gateway.serving(Path(os.environ["VM_IMAGE"], "mirror")):
        yield gateway


def guest() -> Guest:
    # The test API keeps its guests' folder beside its certificate.
    return Guest(Path(os.environ["PROXMOX_CA_FILE"]).with_name("guests"), lab.VM_ID)


def address_of(name: str) -> str:
    """As a program on the VM would find it; empty when it finds none."""
    return on_vm(f"getent ahostsv4 {name} | head -n 1 | cut -d ' ' -f 1")


def fresh_name(zone: str) -> str:
    """One that no cache holds."""
    return f"{uuid.uuid4().hex}.{zone}"


def host_key() -> str:
    return on_vm("cat /etc/ssh/ssh_host_ed25519_key.pub")


def photos_in_gibibytes() -> int:
    return round(int(on_vm("findmnt --noheadings --bytes --output SIZE /srv/photos")) / 2**30)


def boot_id() -> str:
    return on_vm("cat /proc/sys/kernel/random/boot_id")


@contextmanager
def bind_stopped() -> Iterator[None]:
    on_vm("sudo systemctl stop named")
    yield
    on_vm("sudo systemctl start named")


def assert_the_agent_answers() -> None:
    assert agent.ask(guest().agent_socket, "guest-get-host-name") == {"host-name": "dns1"}


def assert_only_the_lab_is_asked_for_its_zones(gateway: Gateway) -> None:
    seen = len(gateway.asked())
    assert address_of(f"pve1.{ZONE}") == address_of("pve1") == "10.1.0.2"
    assert address_of(fresh_name(ZONE)) == ""
    assert on_vm("getent hosts 10.20.0.77 || echo unknown") == "unknown"
    with bind_stopped():
        assert address_of(fresh_name(ZONE)) == ""
        assert address_of(outside := fresh_name(OUTSIDE)) == GATEWAY
    asked = gateway.asked()[seen:]
    assert outside in asked
    assert [name for name in asked if name.endswith((ZONE, ".0.20.10.in-addr.arpa"))] == []


def assert_it_serves(gateway: Gateway) -> None:
    assert on_vm("systemctl is-system-running --wait || systemctl --failed") == "running"
    assert "policy drop" in on_vm("sudo nft list table inet baseline")
    assert "dns1" in run("curl", "-fsS", f"http://{ADDRESS}/")
    assert_the_agent_answers()
    assert_only_the_lab_is_asked_for_its_zones(gateway)


def test_the_first_up_takes_it_from_a_bare_image_to_serving(gateway: Gateway) -> None:
    assert "[verify DNS] dns1: answers match" in baobab("up staging --yes")
    assert {"qemu-guest-agent", "bind9", "nftables", "nginx"} <= gateway.packages_served()
    assert "DataSourceNoCloud" in on_vm("cat /run/cloud-init/result.json")
    assert on_vm("hostname --fqdn") == f"dns1.{ZONE}"
    assert run("dig", "+short", f"@{GATEWAY}", f"pve1.{ZONE}") == WRONG_ANSWER
    assert_it_serves(gateway)


def test_the_data_disk_is_found_by_its_slot_and_the_other_is_left_blank() -> None:
    assert photos_in_gibibytes() == 1
    assert on_vm(
        "lsblk --nodeps --noheadings --raw --output SIZE,FSTYPE | grep ^3G | sort"
    ).split() == [*("3G", "3G", "ext4")]
    on_vm("echo kept | sudo tee /srv/photos/one")


def test_a_second_up_changes_nothing() -> None:
    said = baobab("up staging --bootstrap dns1")
    assert "[bootstrap] dns1: no change" in said
    assert "[site] dns1: no change" in said


def test_outside_names_resolve_while_the_labs_server_is_silent() -> None:
    on_vm("sudo systemctl kill --signal STOP named")
    assert address_of(fresh_name(OUTSIDE)) == GATEWAY
    on_vm("sudo systemctl kill --signal CONT named")


def test_a_restart_keeps_its_keys_and_settings(gateway: Gateway) -> None:
    key, boot = host_key(), boot_id()
    lab.edit(lab.MAIN_TF, "memory = 1024", "memory = 1280")
    assert "[site] dns1: no change" in baobab("up staging --yes")
    assert "reboot: Power down" in guest().console.read_text(errors="replace")
    assert boot_id() != boot
    assert host_key() == key
    assert_it_serves(gateway)


def test_the_data_disk_is_back_after_a_restart_and_grows() -> None:
    assert on_vm("cat /srv/photos/one") == "kept"
    lab.edit(lab.MAIN_TF, "size = 1,", "size = 2,")
    lab.edit(lab.MAIN_TF, r"memory = \d+", "memory = 1152")
    assert "site: 1 task changed dns1" in baobab("up staging --yes")
    assert (photos_in_gibibytes(), on_vm("cat /srv/photos/one")) == (2, "kept")


def test_it_boots_without_the_data_disk_and_takes_no_writes_in_its_place() -> None:
    on_vm("sudo sed -i s/drive-scsi1/drive-scsi9/ /etc/fstab")
    lab.edit(lab.MAIN_TF, r"memory = \d+", "memory = 1088")
    baobab("tf staging -- apply -auto-approve")
    lab.wait_for_ssh()
    assert "not permitted" in on_vm("! mountpoint /srv/photos && ! sudo touch /srv/photos/stray")
    baobab("up staging --yes")
    assert on_vm("cat /srv/photos/one") == "kept"


def test_a_changed_seed_renews_host_keys_and_brings_the_first_key_back(gateway: Gateway) -> None:
    first = lab.public_half(lab.FIRST_KEY)
    lab.edit(Path("baobab.yml"), lab.FIRST_KEY.name, lab.SECOND_KEY.name)
    baobab("up staging --yes")
    assert first not in on_vm("cat .ssh/authorized_keys")
    on_vm("rm .ssh/authorized_keys.*~")

    key = host_key()
    run("ip", "address", "add", "10.20.0.2/24", "dev", BRIDGE)
    lab.edit(lab.TFVARS, "# resolvers = .*", 'resolvers = ["10.20.0.2"]')
    said = baobab("up staging --yes")
    assert "new host keys" in said
    assert host_key() != key
    assert on_vm("resolvectl dns eth0").endswith(": 10.20.0.2")

    # The role keeps the file that it replaces.
    assert first in on_vm("cat .ssh/authorized_keys.*~")
    assert first not in on_vm("cat .ssh/authorized_keys")
    assert "site: 1 task changed dns1" in said
    assert_it_serves(gateway)


def test_a_link_loses_the_labs_zone_and_keeps_its_others() -> None:
    def domains() -> list[str]:
        return on_vm("resolvectl domain eth0").partition(":")[2].split()

    on_vm("sudo rm -r /etc/systemd/network/*.network.d")
    on_vm(f"sudo resolvectl domain eth0 {ZONE} office.example")
    assert "+Domains=office.example" in baobab("deploy staging --check --tags baseline")
    assert domains() == [ZONE, "office.example"]
    baobab("deploy staging --tags baseline")
    assert domains() == ["office.example"]
    on_vm("sudo systemctl restart systemd-networkd")
    assert domains() == ["office.example"]


def test_containers_reach_podmans_dns_and_the_rest_once_trusted() -> None:
    def in_container(command: str) -> str:
        podman = "sudo podman run --rm --name box --network apps --rootfs /srv/box"
        return on_vm(f"{podman} /busybox {command} && echo reached || echo blocked").split()[-1]

    packages = "podman crun netavark aardvark-dns busybox-static"
    on_vm(f"sudo apt-get install --yes --no-install-recommends {packages}")
    on_vm("sudo install -D /usr/bin/busybox /srv/box/busybox")
    on_vm("sudo podman network create --subnet 10.89.0.0/24 apps")
    on_vm("sudo systemd-run -p Type=forking busybox httpd -p 8099 -h /var/www/html")
    connect = "nc -w 10 10.89.0.1 8099"

    # BIND would take port 53 of Podman's bridge.
    with bind_stopped():
        assert in_container("nslookup -type=a box.dns.podman") == "reached"
        assert in_container(connect) == "blocked"
    lab.set_variable("baseline_trusted_interfaces", ["podman*"])
    baobab("deploy staging --tags baseline")
    with bind_stopped():
        assert in_container(connect) == "reached"


def test_a_patch_that_brings_a_kernel_reboots_it_once() -> None:
    def offer(version: int, postinst: str) -> None:
        functions = Path(__file__).parents[2] / "crates/baobab/tests/cli/chores/packages.sh"
        script = f"{functions.read_text()}\noffer {version} '{postinst}'"
        run("baobab", "exec", "staging", "--sudo", "--", script)

    offer(1, "")
    on_vm("sudo dpkg -i /srv/own/demo_1_all.deb")
    boot = boot_id()
    offer(2, "")
    assert "upgraded 1 package on dns1" in baobab("patch staging --yes")
    assert boot_id() == boot

    offer(3, "touch /boot/vmlinuz-99")
    said = baobab("patch staging --yes")
    assert "dns is out meanwhile: dns1 is its only host" in said
    assert "[health] dns1: ok" in said.partition("[patch dns1] done")[2]
    assert boot_id() != boot
    assert "dns1   up to date\n" in baobab("patch staging") + "\n"
    assert_the_agent_answers()
    assert on_vm("cat /srv/photos/one") == "kept"


def test_destroy_ends_it() -> None:
    baobab("destroy staging --confirm")
    assert run("ip", "link", "show", "master", BRIDGE) == ""
