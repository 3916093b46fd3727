//! Zones from hosts and settings, served by a real BIND in the lab's own network namespace.

use crate::harness::{Lab, Process};

const FORWARD: &str = "environments/lab/dns/lab.test.zone";
const REVERSE: &str = "environments/lab/dns/0.99.10.in-addr.arpa.zone";
const RECORDS: &str = r#"dns:
  zone: lab.test
  records:
    - { name: wiki, type: CNAME, value: app1 }
    - { name: "*.apps", type: A, value: 10.99.0.21 }
    - { name: six, type: AAAA, value: "fd00:99::6" }
    - { name: "@", type: MX, value: 10 app1 }
    - { name: "@", type: TXT, value: 'say "hi"; {{ no }} é' }
    - { name: "@", type: CAA, value: 0 issue "ca.example" }
    - { name: _git._tcp, type: SRV, value: 0 5 22 app1 }
    - { name: sub, type: NS, value: ns.sub }
    - { name: ns.sub, type: A, value: 10.99.0.53 }
"#;

/// Serves the zone files as they are now, as the dns role would have it do.
pub fn serve(lab: &Lab, address: &str, port: u16) -> Process {
    lab.add_address(address);
    lab.sh("rm -rf ../named && cp -r environments/lab/dns ../named").ok();
    let mut conf = format!(
        "controls {{}}; options {{ listen-on port {port} {{ {address}; }}; listen-on-v6 {{ none; }}; recursion no;
         notify no; dnssec-validation no; pid-file none; session-keyfile none; }};"
    );
    for file in std::fs::read_dir(lab.path("../named")).unwrap() {
        let file = file.unwrap().file_name().into_string().unwrap();
        conf += &format!("zone \"{}\" {{ type primary; file \"{file}\"; }};", file.trim_end_matches(".zone"));
    }
    lab.write("../named/named.conf", conf);
    let mut server = lab.program("named -g -n 1 -c named.conf").dir("../named").spawn();
    server.wait_for("all zones loaded");
    server
}

fn serial(lab: &Lab, file: &str) -> u32 {
    let text = lab.read(file);
    text.lines().find(|line| line.contains("SOA")).unwrap().split(' ').nth(3).unwrap().parse().unwrap()
}

fn applied(settings: &str) -> Lab {
    let lab = Lab::quick();
    lab.remove("playbooks/bootstrap.yml").append(Lab::SETTINGS, settings);
    lab.edit(Lab::VMS_TF, r#"groups = ["web"]"#, r#"ipv6 = "fd00:99::21/64", aliases = ["git"]"#);
    lab.write(
        "environments/lab/inventory/manual.yml",
        "all:\n  hosts:\n    nas: { ansible_host: 10.99.0.5, baobab_ipv6: 'fd00:99::5', baobab_aliases: [files] }\n    \
         hidden: { ansible_host: 10.99.0.6, baobab_in_dns: false }\n",
    );
    lab.baobab("tf lab -- apply -auto-approve").ok();
    lab.baobab("inventory lab").ok();
    lab
}

#[test]
fn every_kind_of_record_is_served_and_verified_and_a_wrong_or_silent_server_fails_the_run() {
    let lab = applied(RECORDS);
    let server = serve(&lab, "10.99.0.11", 53);
    lab.baobab("up lab --yes").ok().says("[verify DNS] dns1: answers match");
    for (question, answer) in [
        ("git.lab.test", "app1.lab.test.\n10.99.0.21"),
        ("files.lab.test AAAA", "nas.lab.test.\nfd00:99::5"),
        ("hidden.lab.test", ""),
        ("a.b.apps.lab.test", "10.99.0.21"),
        ("lab.test MX", "10 app1.lab.test."),
        ("lab.test TXT", r#""say \"hi\"; {{ no }} \195\169""#),
        ("lab.test CAA", r#"0 issue "ca.example""#),
        ("_git._tcp.lab.test SRV", "0 5 22 app1.lab.test."),
        ("-x 10.99.0.5", "nas.lab.test."),
        ("-x fd00:99::21", "app1.lab.test."),
    ] {
        assert_eq!(lab.sh(&format!("dig +short @10.99.0.11 {question}")).ok().stdout.trim(), answer, "{question}");
    }
    lab.sh("dig @10.99.0.11 x.sub.lab.test").says("sub.lab.test. 300 IN NS ns.sub.lab.test.");

    // This playbook installs nothing, so the server keeps the old zone.
    lab.edit(Lab::SETTINGS, "value: 10.99.0.53", "value: 10.99.0.54").edit(Lab::SETTINGS, "value: app1", "value: nas");
    lab.baobab("deploy lab --yes")
        .exits(1)
        .says("dns1 gives 3 wrong answers")
        .says("wiki.lab.test CNAME: serves app1.lab.test., should be nas.lab.test.")
        .says("ns.sub.lab.test A: serves 10.99.0.53, should be 10.99.0.54")
        .says("lab.test SOA: serves serial");
    drop(server);
    lab.baobab("deploy lab").exits(1).says("dns1 doesn't answer DNS 10.99.0.11:53");
}

#[test]
fn a_serial_moves_only_with_its_records_and_passes_one_that_only_the_server_knows() {
    let lab = applied("dns:\n  zone: lab.test\n");
    lab.write("environments/lab/inventory/host_vars/dns1.yml", "baobab_dns_endpoint: 127.0.0.1:5353\n");
    let server = serve(&lab, "127.0.0.1", 5353);
    lab.baobab("up lab --yes").ok().says("answers match");
    let (forward, reverse) = (serial(&lab, FORWARD), lab.read(REVERSE));
    assert!(forward > 2_025_000_000 && forward % 100 == 0, "{forward}");

    // As git may check them out on Windows.
    for file in [FORWARD, Lab::HOSTS] {
        lab.write(file, lab.read(file).replace('\n', "\r\n"));
    }
    lab.baobab("plan lab --detailed-exitcode").ok();

    lab.append(Lab::SETTINGS, "  records: [{ name: a, type: TXT, value: one }]\n").baobab("inventory lab").ok();
    assert!(serial(&lab, FORWARD) > forward);
    assert_eq!(lab.read(REVERSE), reverse);
    assert!(!lab.exists(&format!("{FORWARD}.bak")));

    // Another checkout has deployed since, and this one never saw its files.
    let ours = lab.read(FORWARD);
    lab.edit(FORWARD, &serial(&lab, FORWARD).to_string(), "4000000000");
    drop(server);
    let _server = serve(&lab, "127.0.0.1", 5353);
    lab.write(FORWARD, ours).edit(Lab::SETTINGS, "value: one", "value: two").baobab("inventory lab").ok();
    assert_eq!(serial(&lab, FORWARD), 4_000_000_001);
}

#[test]
fn most_of_a_zone_goes_only_by_its_name() {
    let lab = applied(&format!("{RECORDS}  verify: false\n"));
    lab.write(Lab::SETTINGS, "dns: { zone: lab.test, verify: false }\n");
    let before = lab.read(FORWARD);
    lab.baobab("up lab --yes").exits(3).says("--allow-destroy zone:lab.test");
    assert_eq!(lab.read(FORWARD), before);
    lab.baobab("up lab --yes --allow-destroy zone:lab.test").ok();
    assert!(!lab.read(FORWARD).contains("wiki"));
}
