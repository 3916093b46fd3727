//! The rules for names, serials and losses, and that the real BIND takes every zone that baobab accepts.

use std::collections::BTreeSet;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::*;
use crate::config::Lab;
use crate::event::Action;

const ZONE: &str = "lab.example";

fn member(name: &str, addresses: &[&str], aliases: &[&str]) -> Member {
    Member {
        name: name.into(),
        addresses: addresses.iter().map(|ip| ip.parse().unwrap()).collect(),
        aliases: aliases.iter().map(ToString::to_string).collect(),
        generated: true,
        serves: name == "ns",
        place: "main.tf".into(),
    }
}

/// From `NAME TYPE VALUE`.
fn record(zone: &str, line: &str) -> Result<Record, crate::event::Problem> {
    let [name, kind, value] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
    Record::parse(zone, name, kind, value, 300)
}

fn settings(zone: &str, records: Vec<Record>) -> Dns {
    Dns { zone: zone.into(), group: "dns".into(), networks: None, verify: true, ttl: 300, records }
}

/// With the server `ns` and the host `app`.
fn build(more: &[Member], records: &[&str]) -> Zones {
    let members = [&[member("ns", &["10.0.0.1"], &[]), member("app", &["10.0.0.2"], &[])], more].concat();
    let records = records.iter().map(|line| record(ZONE, line).unwrap()).collect();
    Zones::build(&settings(ZONE, records), &members, "environment.yml")
}

fn messages(built: &Zones) -> Vec<String> {
    let all = built.problems.iter().chain(&built.gaps);
    all.inspect(|wrong| assert!(wrong.hint.is_some() && !wrong.details.is_empty(), "{wrong:?}"))
        .map(|wrong| wrong.message.replace(".lab.example", ""))
        .collect()
}

#[test]
fn each_conflict_is_reported_with_its_place_and_a_hint() {
    let cases: [(&[&str], &str); 13] = [
        (&["@ CNAME app"], "lab.example is the zone's apex, which can't be a CNAME"),
        (&["APP CNAME ns"], "app is an alias, and also a name with an address"),
        (&["w CNAME app", "w TXT x"], "w has a CNAME beside other data"),
        (&["w CNAME app", "w CNAME ns"], "w has a CNAME beside other data"),
        (&["w CNAME w"], "the CNAME w leads back to itself"),
        (&["w CNAME gone"], "the CNAME record w points at gone, which doesn't exist"),
        (&["w CNAME other.example"], "the CNAME record w points at other.example, which doesn't exist"),
        (&["* A 10.0.0.9", "a.b TXT x", "w CNAME c.b"], "the CNAME record w points at c.b, which doesn't exist"),
        (&["w CNAME app", "m MX 1 w"], "the MX record m points at w, which has no address"),
        (&["sub NS ns.sub"], "the NS record sub points at ns.sub, which doesn't exist"),
        (&["sub NS ns", "a.sub A 10.0.0.9"], "a.sub would never be served, since sub is delegated"),
        (&["sub NS ns", "sub TXT x"], "sub would never be served, since sub is delegated"),
        (&["app NS ns"], "app would never be served, since app is delegated"),
    ];
    for (records, expected) in cases {
        assert_eq!(messages(&build(&[], records)), [expected], "{records:?}");
    }
    let alias = build(&[member("db", &["10.0.0.3"], &["app"])], &[]);
    assert_eq!(messages(&alias), ["app is an alias, and also a name with an address"]);
    let underscore = build(&[member("k3s_a", &["10.0.0.3"], &[])], &[]);
    assert_eq!(messages(&underscore), ["\"k3s_a\" can't be a name in DNS"]);
    let unserved = Zones::build(&settings(ZONE, Vec::new()), &[], "environment.yml");
    assert_eq!(messages(&unserved), ["no host serves the zone lab.example"]);
    for (count, length) in [(101, 1), (20, 3900)] {
        let many: Vec<String> = (0..count).map(|number| format!("t TXT {number}{}", "x".repeat(length))).collect();
        let built = build(&[], &many.iter().map(String::as_str).collect::<Vec<_>>());
        assert_eq!(messages(&built), ["t has more records than one answer can hold"]);
    }
}

#[test]
fn wildcards_glue_outside_targets_and_addresses_yet_to_come_are_no_conflict() {
    let records = [
        "*.apps A 10.0.0.2",
        "w CNAME a.b.apps",
        "sub NS ns.sub",
        "ns.sub A 10.0.0.9",
        "x CNAME y.sub",
        "o CNAME other.example.",
        "@ MX 0 .",
        "n CNAME new",
    ];
    assert_eq!(messages(&build(&[member("new", &[], &[])], &records)), [""; 0]);
}

#[test]
fn a_misshapen_record_is_refused_with_its_cause() {
    let long = format!("{} A 10.0.0.1", "x".repeat(64));
    let cases = [
        (long.as_str(), "longer than DNS's 63"),
        ("a A fd00::1", "is no value for the A record"),
        ("a MX mail", "is no value for the MX record"),
        ("a SRV 0 0 70000 app", "is no value for the SRV record"),
        ("a CNAM app", "is not a record type"),
        ("a.other. A 10.0.0.1", "is outside the zone"),
        ("a.*.b A 10.0.0.1", "can't be a name"),
        ("* NS ns", "can't be a name"),
    ];
    for (line, expected) in cases {
        let wrong = record(ZONE, line).unwrap_err();
        assert!(wrong.message.contains(expected) && wrong.hint.is_some(), "{wrong:?}");
    }
}

#[test]
fn a_name_is_taken_exactly_where_bind_takes_it() {
    let names = [
        "gc._msdcs",
        "gc._msdcs.ad",
        "dc._msdcs",
        "*.gc._msdcs",
        "gc._msdcs._x",
        "a._spf",
        "_spf_rate.b",
        "0/25",
        "-a",
    ];
    let folder = tempfile::tempdir().unwrap();
    for name in names {
        for data in ["A 10.0.0.5", "AAAA fd00::5", "MX 0 ns", "TXT x"] {
            let (line, path) = (format!("{name} {data}"), folder.path().join("zone"));
            fs_err::write(&path, format!("$TTL 1\n@ SOA ns h 1 1 1 1 1\n@ NS ns\nns A 10.0.0.1\n{line}\n")).unwrap();
            let bind = Command::new(tool("named-checkzone")).args(["-k", "fail", ZONE]).arg(path).output().unwrap();
            assert_eq!(record(ZONE, &line).is_ok(), bind.status.success(), "{line}");
        }
    }
}

#[test]
fn a_serial_rises_to_the_date_or_by_one() {
    let next = |old| file::next_serial(old, jiff::civil::date(2026, 3, 9));
    let old = [0, 2026030800, 2026030900, 2026030999, 3000000000, u32::MAX];
    assert_eq!(old.map(next), [2026030900, 2026030900, 2026030901, 2026031000, 3000000001, 2026030900]);
}

#[test]
fn reverse_zones_end_at_an_octet_or_a_nibble() {
    let zones = |network: &str| Vec::from_iter(reverse_zones(&[network.parse().unwrap()])).join(" ");
    assert_eq!(zones("10.20.0.0/16"), "20.10.in-addr.arpa");
    assert_eq!(zones("10.20.2.0/23"), "2.20.10.in-addr.arpa 3.20.10.in-addr.arpa");
    assert_eq!(zones("10.20.0.128/25"), "0.20.10.in-addr.arpa");
    assert_eq!(zones("fd00:20::/32"), "0.2.0.0.0.0.d.f.ip6.arpa");
    assert_eq!(zones("fd00:20::/31"), "0.2.0.0.0.0.d.f.ip6.arpa 1.2.0.0.0.0.d.f.ip6.arpa");
}

#[test]
fn only_generated_hosts_bring_reverse_zones_and_an_address_has_one_pointer() {
    let by_hand = |name, ip| Member { generated: false, ..member(name, &[ip], &[]) };
    let built = build(&[by_hand("nas", "10.0.0.5"), by_hand("same", "10.0.0.5"), by_hand("pve", "10.1.0.2")], &[]);
    assert_eq!(built.zones.iter().map(|zone| &zone.name).collect::<Vec<_>>(), [ZONE, "0.0.10.in-addr.arpa"]);
    let pointers = built.zones[1].records.iter().filter(|record| record.data.kind() == "PTR");
    let pointers: Vec<_> = pointers.map(|record| record.data.plain()).collect();
    assert_eq!(pointers, ["ns.lab.example", "app.lab.example", "nas.lab.example"]);
}

#[test]
fn a_loss_of_over_half_the_records_needs_a_cause() {
    let more = [member("a", &["10.0.0.3"], &["git"]), member("b", &["10.0.0.4"], &[]), member("c", &["10.0.0.5"], &[])];
    let (old, new) = (build(&more, &[]), build(&[], &[]));
    let loss = |index: usize, causes: &[&str]| {
        let causes = causes.iter().map(|host| qualify(host, ZONE)).collect();
        let (old, new) = (&old.zones[index], &new.zones[index]);
        file::unexplained_loss(&old.name, &file::render(old, 0), &file::render(new, 0), &causes)
    };
    assert_eq!([loss(0, &[]), loss(1, &[])], [Some((4, 6)), Some((3, 5))]);
    assert_eq!([loss(0, &["b"]), loss(0, &["a"]), loss(1, &["a"])], [None; 3]);
}

#[test]
fn changes_name_each_record_that_comes_goes_or_differs() {
    let sets = |records: &[&str]| file::render(&build(&[], records).zones[0], 0);
    let changes = file::changes(&sets(&["a A 10.0.0.7", "b TXT x"]), &sets(&["a A 10.0.0.8", "c CNAME app"]));
    let changes: Vec<_> = changes.iter().map(|change| (change.action, change.detail.as_str())).collect();
    let expected = [
        (Action::Update, "A 10.0.0.7 → 10.0.0.8"),
        (Action::Delete, "TXT \"x\""),
        (Action::Create, "CNAME app.lab.example."),
    ];
    assert_eq!(changes, expected);
}

/// Few labels, so that names often meet.
const NAME: &str = "@|(\\*\\.|_s\\._tcp\\.|[ab]\\.|gc\\._msdcs\\.)?([a-d]|ns|1|A-b|x_y|_spf|-a|0/25|a\\+b=)|\\*|x{63}";
const TARGET: &str = "ns|[a-d]|@|1|[ab]\\.[a-d]|x_y|0/25|-a\\.example\\.|gc\\._msdcs|other\\.example\\.|\\.";

fn record_line() -> impl Strategy<Value = String> {
    let data = prop_oneof![
        "A 10\\.0\\.0\\.[1-9]",
        "AAAA (fd00::[1-9]|::ffff:10\\.0\\.0\\.1)",
        ("CNAME|cname|NS|MX [0-9]{1,4}|SRV 0 [0-9] [1-9]{1,4}", TARGET).prop_map(|(kind, to)| format!("{kind} {to}")),
        "TXT ([ -~]{0,20}|[\"\\\\;()\n\t\u{0}é🌳]{1,9}|[é\"x]{200,700})",
        "CAA (0|128|7) (issue|IssueWild|iodef|x1) (\"ca\\.example\"|\";\"|\"\"|mailto:a@b\\.example|[ -~]{1,9})",
    ];
    (NAME, data).prop_map(|(name, data)| format!("{name} {data}"))
}

/// Each case has a zone and networks of its own. A record that would make a conflict is left out.
fn accepted_zones(count: usize) -> Vec<Zone> {
    let hosts = btree_map("[a-d]|B1|1|a\\.d", (2..250, any::<bool>(), vec("[e-h]|\\*\\.e", 0..2)), 0..4);
    let strategy = (hosts, vec((record_line(), 0..3u32), 0..25));
    let (mut runner, mut zones) = (TestRunner::deterministic(), Vec::new());
    for case in 1..=count {
        let (hosts, lines) = strategy.new_tree(&mut runner).unwrap().current();
        let mut dns = settings(&format!("z{case}.example"), Vec::new());
        let mut members = vec![member("ns", &[&format!("10.0.{case}.1")], &[])];
        let is_accepted = |dns: &Dns, members: &[Member]| messages(&Zones::build(dns, members, "here")).is_empty();
        for (name, (number, dual, aliases)) in hosts {
            let addresses = [&*format!("10.0.{case}.{number}"), &*format!("fd00:{case}::{number}")];
            members.push(Member { aliases, ..member(&name, &addresses[..1 + usize::from(dual)], &[]) });
            members.truncate(members.len() - usize::from(!is_accepted(&dns, &members)));
        }
        for (line, ttl) in lines {
            let Ok(record) = record(&dns.zone, &line) else { continue };
            dns.records.push(Record { ttl: ttl * 300, ..record });
            if !is_accepted(&dns, &members) {
                dns.records.pop();
            }
        }
        zones.extend(Zones::build(&dns, &members, "here").zones);
    }
    let kinds: BTreeSet<_> = zones.iter().flat_map(|zone| &zone.records).map(|record| record.data.kind()).collect();
    assert_eq!(kinds.len(), 9, "{kinds:?}");
    zones
}

fn tool(name: &str) -> PathBuf {
    let repository = Lab { root: Path::new(env!("CARGO_MANIFEST_DIR")).join("../..") };
    repository.tool(name).expect("scripts/setup installs BIND")
}

#[test]
fn any_accepted_zone_passes_named_checkzone_and_is_read_back_unchanged() {
    let folder = tempfile::tempdir().unwrap();
    for zone in accepted_zones(25) {
        let (path, body) = (folder.path().join(&zone.name), file::render(&zone, 7));
        fs_err::write(&path, crate::inventory::generated::with_header(';', &body)).unwrap();
        // `-i local` asks nobody about names outside the zone.
        let strict = ["-i", "local", "-k", "fail", "-M", "fail", "-S", "fail", "-n", "fail", &zone.name];
        let ran = Command::new(tool("named-checkzone")).args(strict).arg(&path).output().unwrap();
        assert!(ran.status.success(), "{}{body}", String::from_utf8_lossy(&ran.stdout));
        assert_eq!(file::serial_in(&body), 7);
        assert_eq!(file::sets_in(&body).values().map(|(_, values)| values.len()).sum::<usize>(), zone.records.len());
    }
}

struct Named(Child);

impl Drop for Named {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

#[tokio::test]
async fn a_real_server_that_has_an_accepted_zone_verifies_and_any_other_answer_does_not() {
    let (folder, zones) = (tempfile::tempdir().unwrap(), accepted_zones(60));
    let server: SocketAddr = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut conf = format!(
        "controls {{}}; options {{ listen-on port {} {{ 127.0.0.1; }}; listen-on-v6 {{ none; }}; recursion no; notify no;
         dnssec-validation no; pid-file none; session-keyfile none; }};",
        server.port()
    );
    for zone in &zones {
        fs_err::write(folder.path().join(&zone.name), file::render(zone, 7)).unwrap();
        conf += &format!("zone \"{0}\" {{ type primary; file \"{0}\"; }};", zone.name);
    }
    fs_err::write(folder.path().join("named.conf"), conf).unwrap();
    let log = folder.path().join("log");
    let mut named = Command::new(tool("named"));
    named.args(["-g", "-n", "1", "-c", "named.conf"]).current_dir(folder.path()).stdin(Stdio::null());
    let mut named = Named(named.stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap());
    while !fs_err::read_to_string(&log).unwrap().contains(" running\n") {
        assert!(named.0.try_wait().unwrap().is_none(), "{}", fs_err::read_to_string(&log).unwrap());
        tokio::time::sleep(Duration::from_millis(20)).await;
    }

    for zone in &zones {
        assert_eq!(query::differences(server.into(), zone, 7).await, Ok(Vec::new()), "{}", file::render(zone, 7));
    }
    let mut other = zones[0].clone();
    other.records.insert(record(&other.name, "ns A 10.9.9.9").unwrap());
    let found = query::differences(server.into(), &other, 8).await.unwrap();
    assert!(found[0].starts_with("ns.z1.example A: serves ") && found[0].ends_with("10.9.9.9"), "{found:?}");
    assert_eq!(found[1..], ["z1.example SOA: serves serial 7, should be 8"]);
}
