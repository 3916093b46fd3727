"""Sets up a copy of the shipped lab as docs/proxmox.md says."""

import re
import shutil
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
ENVIRONMENTS = ("staging", "production")


def edit(file: Path, old: str, new: str) -> None:
    text = file.read_text()
    if old not in text:
        raise SystemExit(f"error: {file} lacks {old!r}")
    file.write_text(text.replace(old, new, 1))


def switch_on_container_template(tfvars: Path) -> None:
    """The example ends with it, as a comment."""
    before, start, rest = tfvars.read_text().partition("# container_templates = {")
    block = re.sub(r"(?m)^# ", "", start + rest).replace("PASTE-THE-SHA512-HERE", "c" * 128)
    tfvars.write_text(before + block)


def set_up(lab: Path, home: Path, url: str, ca_file: Path) -> None:
    key = home / ".ssh/id_ed25519"
    key.parent.mkdir(mode=0o700)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    shutil.copy(ca_file, lab / "pve-root-ca.pem")
    # The hashes of the released provider would refuse the one that was built here.
    for lock in (lab / "terraform").rglob(".terraform.lock.hcl"):
        lock.unlink()

    for root in ("templates", *(f"environments/{name}" for name in ENVIRONMENTS)):
        tfvars = lab / "terraform" / root / "terraform.tfvars"
        shutil.copy(f"{tfvars}.example", tfvars)
        edit(tfvars, "https://pve.example:8006", url)
    templates = lab / "terraform/templates/terraform.tfvars"
    edit(templates, "PASTE-THE-SHA512-HERE", "a" * 128)
    switch_on_container_template(templates)
    for name in ENVIRONMENTS:
        edit(lab / "environments" / name / "environment.yml", "# ca_file:", "ca_file:")
        # There is no way from here to the root zone's keys.
        variables = lab / "environments" / name / "inventory/group_vars/dns.yml"
        variables.write_text("---\ndns_dnssec_validation: false\n")


def variables(token: str) -> dict[str, str]:
    return {
        "TF_CLI_CONFIG_FILE": str(REPOSITORY / ".tools/provider/cli.tfrc"),
        "TF_VAR_proxmox_api_token": token,
        "CHECKPOINT_DISABLE": "1",
        # Making a certificate at each of the provider's many starts is slow.
        "TF_DISABLE_PLUGIN_TLS": "1",
    }
