//! A rehearsal reaches nothing of the real lab, and changes nothing on this machine.

use super::{SITE, files, set_tasks, small_lab};
use crate::harness::{Lab, Process};
use crate::secrets::files_holding;

/// The hand-kept host's. Here it is an address of the test's own namespace, which is outside the rehearsal.
const NAS: &str = "10.98.0.5";
/// It notes the first connection or datagram, by whichever way, and keeps the other ways open for the caller.
const LISTENER: &str = r#"
import select, signal, socket, sys
ways = [(socket.AF_INET, socket.SOCK_STREAM, (sys.argv[1], port)) for port in (22, 80, 443)]
ways += [(socket.AF_INET, socket.SOCK_DGRAM, (sys.argv[1], 53)), (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 8022))]
ways += [(socket.AF_UNIX, socket.SOCK_STREAM, path) for path in (sys.argv[2], "\0lab-agent")]
servers = [socket.socket(family, kind) for family, kind, _ in ways]
for server, (_, kind, address) in zip(servers, ways):
    server.bind(address)
    kind == socket.SOCK_DGRAM or server.listen()
print("listening", flush=True)
print("reached", select.select(servers, [], [])[0], flush=True)
signal.pause()
"#;
/// Tries each of those ways, and fails if one is open.
const CALLER: &str = r#"
import socket, sys
ways = [(socket.AF_INET, (sys.argv[1], 22)), (socket.AF_INET, ("127.0.0.1", 8022))]
ways += [(socket.AF_UNIX, sys.argv[2]), (socket.AF_UNIX, "\0lab-agent")]
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.connect_ex((sys.argv[1], 53)) or datagrams.send(b"?")
sys.exit(any(socket.socket(family).connect_ex(address) == 0 for family, address in ways))
"#;

fn listen(lab: &Lab) -> Process {
    lab.add_address(NAS);
    let mut listener = lab.program("python3 -c").arg(LISTENER).arg(NAS).arg(lab.home.join("agent.sock")).spawn();
    listener.wait_for("listening");
    listener
}

#[test]
fn no_task_lookup_or_hook_reaches_a_hand_kept_host_or_writes_to_this_machine() {
    let lab = small_lab(&[]);
    lab.write("playbooks/caller.py", CALLER).script("hook", "touch hooked");
    lab.write(
        "environments/lab/inventory/manual.yml",
        format!("all: {{ hosts: {{ nas: {{ ansible_host: {NAS} }} }} }}\n"),
    );
    let settings = format!(
        "rehearsal: {{ allow: [{NAS}] }}\nhooks: {{ before_up: [[./hook]], after_up: [[./hook]], on_failure: [[./hook]] }}\n"
    );
    lab.append(Lab::SETTINGS, &settings);
    let call = format!("caller.py {NAS} {}", lab.home.join("agent.sock").display());
    let here = "delegate_to: localhost, become: false, changed_when: false";
    let must_fail = "register: tried, failed_when: tried is not failed";
    set_tasks(
        &lab,
        &[
            &format!("{{ script: {{ cmd: {call}, executable: python3 }}, changed_when: false }}"),
            &format!("{{ command: 'python3 {{{{ playbook_dir }}}}/{call}', {here} }}"),
            &format!("{{ debug: {{ msg: \"{{{{ lookup('pipe', 'python3 {call}') }}}}\" }} }}"),
            &format!("{{ uri: {{ url: 'http://{NAS}/' }}, {must_fail} }}"),
            &format!("{{ uri: {{ url: 'https://{NAS}/' }}, {here}, {must_fail} }}"),
            "{ raw: 'true', delegate_to: nas, ignore_unreachable: true, register: nas }",
            "{ assert: { that: nas.unreachable } }",
            &format!("{{ copy: {{ content: x, dest: '{{{{ playbook_dir }}}}/new' }}, {here}, {must_fail} }}"),
            &format!(
                "{{ shell: 'touch here || touch ~/there || touch {{{{ inventory_dir }}}}/manual.yml', {here}, {must_fail} }}"
            ),
            &format!("{{ shell: 'kill -0 {{{{ outsider }}}}', {here}, {must_fail} }}"),
        ],
    );
    lab.append(SITE, "- { hosts: nas, gather_facts: false, tasks: [raw: reboot] }\n");
    // The state, the journal, a pin and the generated inventory are there to be left alone.
    lab.baobab("tf lab -- apply -auto-approve").ok();
    lab.baobab("inventory lab").ok();
    lab.write(".baobab/envs/lab/known_hosts/app1", "app1 ssh-ed25519 AAAA\n");
    let mut listener = listen(&lab);
    lab.write("playbooks/group_vars/all.yml", format!("outsider: {}\n", listener.pid()));

    let before = files(&lab);
    let run = lab.baobab("rehearse lab").ok().says("nas: everything, since it is kept by hand");
    run.says(&format!("the proxy refused {NAS}")).says("a host of the real lab");
    assert_eq!(files(&lab), before);
    assert!(!lab.exists("../home/there"));
    listener.so_far().lacks("reached");

    // The listener does hear what is not in a rehearsal.
    lab.sh(&format!("python3 playbooks/{call}")).exits(1);
    listener.wait_for("reached");
}

#[test]
fn packages_come_from_the_mirror_and_downloads_only_from_what_is_allowed() {
    let lab = small_lab(&[
        r#"{ copy: { content: "Acquire::AllowInsecureRepositories true;\n", dest: /etc/apt/apt.conf.d/unsigned } }"#,
        "{ apt: { name: demo, update_cache: true, allow_unauthenticated: true } }",
        "{ get_url: { url: 'http://10.97.0.1:8080/debian/demo.deb', dest: /srv/demo.deb } }",
        "{ name: Fetch from elsewhere, get_url: { url: 'https://elsewhere.example/x', dest: /srv/x } }",
    ]);
    let control =
        "Package: demo\nVersion: 1\nArchitecture: all\nMaintainer: lab <lab@lab.example>\nDescription: demo\n";
    lab.write("../demo/DEBIAN/control", control);
    let build = r#"mkdir -p ../mirror/debian && cd ../mirror/debian && dpkg-deb --build --root-owner-group ../../demo demo.deb
        arch=$(dpkg --print-architecture); list=main/binary-$arch/Packages; mkdir -p "dists/trixie/${list%/*}"
        about() { echo "$(sha256sum <"$1" | cut -c-64) $(stat -c %s "$1")"; }
        { cat ../../demo/DEBIAN/control; printf 'Filename: demo.deb\nSHA256: %s\nSize: %s\n' $(about demo.deb); } >dists/trixie/$list
        cd dists/trixie; printf 'Codename: trixie\nDate: %s\nSHA256:\n %s %s\n' "$(date -Ru)" "$(about $list)" $list >Release"#;
    lab.sh(build).ok();
    lab.add_address("10.97.0.1");
    let mut mirror = lab.program("python3 -um http.server --directory ../mirror 8080").spawn();
    mirror.wait_for("Serving HTTP");
    lab.append(Lab::SETTINGS, "rehearsal: { mirror: 'http://127.0.0.1:8080/debian', allow: ['10.97.0.1:8080'] }\n");

    let run =
        lab.baobab("rehearse lab --keep").exits(1).says("at \"Fetch from elsewhere\"").lacks("mirror was not reached");
    run.says("the proxy refused elsewhere.example").says("rehearsal.allow");
    // A shell in a kept rehearsal has the proxy too.
    let script = "dpkg-query -W demo; ls /srv/demo.deb; curl -sf http://deb.debian.org/debian/dists/trixie/Release";
    lab.call("ssh lab app1 --rehearsal --").arg(script).run().ok().says("demo 1 /srv/demo.deb Codename: trixie");
}

#[test]
fn secrets_reach_the_copies_masked_and_stay_in_no_file() {
    const SECRETS: [&str; 3] = ["vault-7c1e90d2", "sops-41b7aa03", "command-e5d2f8c6"];
    let mut lab = small_lab(&[]);
    let recipient = lab.sh("age-keygen -o ../key && age-keygen -y ../key").ok().stdout;
    lab.set_env("SOPS_AGE_KEY_FILE", lab.path("../key"));
    lab.write(".sops.yaml", format!("creation_rules:\n  - age: {recipient}")).write("../password", "vault-password\n");
    lab.write("vault.yml", format!("from_vault: {}\n", SECRETS[0]))
        .write("sops.yml", format!("from_sops: {}\n", SECRETS[1]));
    lab.sh("ansible-vault encrypt --vault-password-file ../password vault.yml && sops --encrypt --in-place sops.yml")
        .ok();
    // It could not write that inside.
    lab.script("../print", &format!("touch ../asked && echo {}", SECRETS[2]));
    let settings = "vault: { password_file: ../password }\nansible: { extra_vars: ['@vault.yml', '@sops.yml'] }\n\
                    secrets: { FROM_COMMAND: { command: [../print] }, TF_VAR_token: { env: NOT_SET } }\n";
    lab.append(Lab::SETTINGS, settings);
    let all = "{{ from_vault }} {{ from_sops }} {{ lookup('env', 'FROM_COMMAND') }}";
    set_tasks(
        &lab,
        &[&format!("{{ name: Stamp, copy: {{ content: \"{all} {{{{ now() }}}}\\n\", dest: /etc/app }} }}")],
    );

    let run =
        lab.baobab("-v rehearse lab --keep").exits(1).says("\"Stamp\" changes app1 a second time").says("/etc/app");
    let run = run.lacks("TF_VAR_token");
    for secret in SECRETS {
        assert!(!run.text().contains(secret), "{run}");
        assert_eq!(files_holding(&lab, secret), [""; 0]);
    }
    lab.baobab("ssh lab app1 --rehearsal -- cat /etc/app").ok().says(&SECRETS.join(" "));
    // Copies and their images lie below this folder.
    lab.sh("stat -c %a \"$(podman --runtime runc info --format '{{.Store.GraphRoot}}')\"").ok().says("700");
}

#[test]
fn without_isolation_nothing_runs() {
    let lab = small_lab(&["{ shell: touch ~/ran, delegate_to: localhost, become: false }"]);
    lab.script("../bin/bwrap", "echo 'bwrap: No permissions to create new namespace' >&2; exit 1");
    let run = lab.sh("PATH=$PWD/../bin:$PATH baobab rehearse lab").exits(3).says("can't be kept from the real lab");
    run.says("No permissions to create new namespace").lacks("[hosts]");
    lab.sh("program=$(command -v baobab); PATH=/nowhere $program rehearse lab").exits(3).says("not on PATH: podman");
    assert!(!lab.exists("../home/ran"));
}
