//! Real plans against made-up clusters, each one thing away from a cluster that can take the plan.

use serde_json::{Value, json};

use super::*;
use crate::event::Action;
use crate::machine::proxmox::cluster::{Config, Job, Live, Mapping, Node, Store};
use crate::machine::proxmox::shape::{Card, Device, Disk};
use crate::machine::proxmox::{CONTAINER, VM};

const ISO: &str = "local:iso/installer.iso";

/// One machine's plan, and the cluster that it meets.
struct World {
    kind: &'static str,
    action: Action,
    before: Value,
    after: Value,
    cluster: Cluster,
    needs: Needs,
    lacks: Vec<&'static str>,
}

fn store(kind: &str, shared: bool) -> Store {
    Store { kind: kind.into(), content: vec!["images".into(), "rootdir".into()], shared, free_gib: 500.0 }
}

fn disk(storage: &str, gib: f64) -> Disk {
    Disk { storage: Some(storage.into()), gib: Some(gib) }
}

fn guest(name: &str, config: Config) -> Live {
    Live { name: name.into(), node: "pve1".into(), runs: true, config: Some(config), ..Live::default() }
}

fn igpu() -> Device {
    Device { kind: "pci", name: "igpu".into() }
}

impl World {
    /// From a recorded plan, with the machine's id set to 21.
    fn of(row: &str) -> Self {
        let file = format!("{}/tests/fixtures/plans/{row}.json", env!("CARGO_MANIFEST_DIR"));
        let record: Value = serde_json::from_str(&fs_err::read_to_string(file).unwrap()).unwrap();
        let change = &record["resource_changes"][0]["change"];
        let [before, after] = ["before", "after"].map(|side| {
            let mut side = change[side].clone();
            side.as_object_mut()
                .into_iter()
                .for_each(|side| side.extend([("vm_id".into(), json!(21)), ("name".into(), json!("db"))]));
            side
        });
        let action = match (&before, &after) {
            (Value::Null, _) => Action::Create,
            (_, Value::Null) => Action::Delete,
            _ if change["actions"][0] == "update" => Action::Update,
            _ => Action::Replace,
        };
        let stores = [
            ("local-lvm", store("lvmthin", false)),
            ("local-zfs", store("zfspool", false)),
            ("local", store("dir", false)),
            ("nas", store("nfs", true)),
        ];
        let node = Node {
            stores: stores.map(|(name, store)| (name.into(), store)).into(),
            bridges: ["vmbr0", "vmbr1"].map(|name| (name.into(), false)).into(),
            files: ["local-lvm:vztmpl/debian.tar.zst", "local:vztmpl/baobab-debian-13.tar.zst", ISO]
                .map(String::from)
                .into(),
        };
        let mut cluster = Cluster { jobs: Some(Vec::new()), ..Cluster::default() };
        cluster.nodes = ["pve1", "pve2"].map(|name| (name.into(), node.clone())).into();
        let template = Config {
            is_template: true,
            disks: [("scsi0".into(), disk("local-lvm", 4.0))].into(),
            cards: [Card { bridge: "vmbr1".into(), vlan: None }].into(),
            ..Config::default()
        };
        let mapping = Mapping { nodes: vec!["pve1".into()], ..Mapping::default() };
        cluster.mappings = [(igpu(), mapping.clone()), (Device { kind: "usb", name: "tuner".into() }, mapping)].into();
        cluster.guests.insert("9013".into(), guest("debian-13", template));
        if let Some(shape) = crate::machine::proxmox::shape::Shape::of(&before) {
            cluster.guests.insert("21".into(), guest("db", Config { disks: shape.disks, ..Config::default() }));
        }
        let kind = if row.starts_with("lxc") { CONTAINER } else { VM };
        Self { kind, action, before, after, cluster, needs: Needs::default(), lacks: Vec::new() }
    }

    fn live(&mut self, id: &str) -> &mut Live {
        self.cluster.guests.get_mut(id).unwrap()
    }

    fn config(&mut self, id: &str) -> &mut Config {
        self.live(id).config.as_mut().unwrap()
    }

    fn node(&mut self, name: &str) -> &mut Node {
        self.cluster.nodes.get_mut(name).unwrap()
    }

    fn job(&mut self, ids: &[&str], pool: Option<&str>) {
        let ids = ids.iter().map(ToString::to_string).collect();
        self.cluster.jobs = Some(vec![Job { name: "nightly".into(), ids, pool: pool.map(String::from) }]);
    }

    /// The job names the guest now, and the plan leaves it with these ids.
    fn planned_job(&mut self, ids: &[&str]) {
        self.job(&["21"], None);
        let side = |ids: &[&str]| json!({ "id": "nightly", "vmid": ids });
        self.needs.add("proxmox_backup_job", "job", Action::Update, [&side(&["21"]), &side(ids)], &[]);
    }

    fn as_container(&mut self) {
        self.kind = CONTAINER;
        self.after = json!({
            "vm_id": 21, "node_name": "pve1", "initialization": [{ "hostname": "db" }], "disk": [{ "datastore_id": "local-lvm" }],
            "operating_system": [{ "template_file_id": "local-lvm:vztmpl/debian.tar.zst" }],
        });
    }

    fn add_needs(&mut self) {
        let blocks = ["disk", "hostpci", "usb", "startup", "features"].into_iter();
        let paths: Vec<String> =
            blocks.filter(|block| self.before[block] != self.after[block]).map(|block| format!("/{block}")).collect();
        self.needs.add(self.kind, "vm", self.action, [&self.before, &self.after], &paths);
    }

    /// The token holds every privilege that is asked about, but for those in `lacks`, as `PATH PRIVILEGE`.
    fn findings(mut self) -> String {
        const ALL: &str = "VM.Audit VM.Allocate VM.Clone VM.Migrate VM.PowerMgmt VM.Config.CPU VM.Config.Memory \
            VM.Config.Disk VM.Config.CDROM VM.Config.Network VM.Config.HWType VM.Config.Options VM.Config.Cloudinit \
            Datastore.Audit Datastore.AllocateSpace SDN.Use SDN.Audit Sys.Audit Sys.Modify Mapping.Use";
        self.add_needs();
        for path in privileges::paths(self.needs.machines.last().unwrap(), &self.cluster) {
            let held = ALL.split(' ').filter(|name| !self.lacks.contains(&format!("{path} {name}").as_str()));
            self.cluster.held.insert(path.clone(), held.map(String::from).collect());
        }
        in_brief(judge_changes(&self.needs, &self.cluster))
    }
}

fn in_brief(findings: Findings) -> String {
    let found = findings.iter().filter(|(verdict, _)| *verdict != Verdict::Ok);
    assert!(found.clone().all(|(_, problem)| problem.hint.is_some()), "{findings:?}");
    found.map(|(verdict, problem)| format!("{verdict:?}: {}", problem.message)).collect::<Vec<_>>().join("; ")
}

type Case = (&'static str, fn(&mut World), &'static str);

#[track_caller]
fn holds(table: &[Case]) {
    for (index, (row, change, expected)) in table.iter().enumerate() {
        let mut world = World::of(row);
        change(&mut world);
        assert_eq!(world.findings(), *expected, "case {index}, on {row}");
    }
}

#[test]
fn nothing_is_said_of_a_cluster_that_can_take_the_plan() {
    for row in [
        "new",
        "host",
        "removed",
        "node",
        "storage",
        "data-new",
        "data-removed",
        "disk-larger",
        "vlan",
        "pci-new",
        "usb-removed",
        "tpm-new",
        "mac",
        "startup",
        "blank-host",
        "lxc-new",
        "lxc-node",
        "lxc-privileged",
    ] {
        assert_eq!(World::of(row).findings(), "", "{row}");
    }
}

#[test]
#[rustfmt::skip]
fn what_is_made_needs_a_free_id_and_its_template() {
    holds(&[
        ("new", |w| _ = w.cluster.guests.insert("21".into(), guest("photos", Config::default())), "Failed: the VM id 21, meant for db, is taken by photos on pve1"),
        ("new", |w| _ = w.cluster.unseen.insert("21".into()), "Failed: the VM id 21, meant for db, is taken by a guest that the token can't see"),
        ("host", |w| w.after["vm_id"] = json!(9013), "Failed: the VM id 9013, meant for db, is taken by debian-13 on pve1"),
        ("host", |w| _ = w.cluster.guests.remove("9013"), "Failed: there is no template 9013"),
        ("host", |w| w.live("9013").node = "pve2".into(), "Failed: the template 9013 is on pve2, and is looked for on pve1"),
        ("host", |w| w.config("9013").is_template = false, "Warning: 9013 (debian-13) is a guest, not a template"),
        ("host", |w| w.config("9013").disks = [("scsi0".into(), disk("nas", 32.0))].into(), "Failed: scsi0 of db has 16 GiB, and that of the template 9013 has 32"),
        ("host", |w| { w.cluster.guests.remove("9013"); w.cluster.unseen.insert("9013".into()); }, "Failed: the template 9013 was not checked: the token can't see it"),
        ("new", World::as_container, ""),
        ("new", |w| { w.as_container(); w.node("pve1").files.clear() }, "Failed: pve1 has no file local-lvm:vztmpl/debian.tar.zst"),
        ("new", |w| { w.as_container(); w.node("pve1").files.clear(); w.needs.uploads_files = true }, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_machine_needs_its_node_storage_and_bridge_unless_the_plan_makes_them() {
    holds(&[
        ("node", |w| _ = w.cluster.nodes.remove("pve2"), "Failed: the node pve2 is offline or unknown"),
        ("node", |w| _ = w.node("pve2").stores.remove("local-lvm"), "Failed: pve2 has no active storage local-lvm"),
        ("node", |w| _ = w.node("pve2").bridges.remove("vmbr0"), "Failed: pve2 has no bridge vmbr0"),
        ("bridge", |w| _ = w.node("pve1").bridges.remove("vmbr1"), "Failed: pve1 has no bridge vmbr1"),
        ("bridge", |w| { w.node("pve1").bridges.remove("vmbr1"); w.needs.provided.insert("vmbr1".into()); }, ""),
        ("host", |w| w.node("pve1").stores.get_mut("local-lvm").unwrap().content = vec!["rootdir".into()], "Failed: local-lvm on pve1 takes no VMs' disks"),
        ("new", |w| w.after["disk"][1]["size"] = json!(900), "Warning: local-lvm on pve1 has 500 GiB free, and new disks take 916 GiB"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_clone_reaches_another_node_only_over_storage_that_fits() {
    fn to_pve2(world: &mut World, storage: &str) {
        world.after["node_name"] = json!("pve2");
        world.after["clone"][0]["datastore_id"] = json!(storage);
    }
    fn share_template(world: &mut World) {
        world.config("9013").disks = [("scsi0".into(), disk("nas", 4.0))].into();
    }
    holds(&[
        ("new", |w| to_pve2(w, "local-zfs"), ""),
        ("new", |w| { to_pve2(w, "local-zfs"); w.node("pve1").stores.remove("local-zfs"); }, "Failed: the clone is made on pve1, the template's node, which has no storage local-zfs"),
        ("new", |w| { to_pve2(w, "nas"); share_template(w) }, ""),
        ("new", |w| { to_pve2(w, "local-lvm"); share_template(w) }, "Failed: a template on shared storage can't be cloned to local-lvm on another node"),
        ("new", |w| { to_pve2(w, "local-lvm"); w.cluster.nodes.remove("pve1"); }, "Failed: the node pve1 is offline or unknown"),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_only_proxmox_knows_of_a_guest_can_stand_in_the_way() {
    fn attach(world: &mut World, slot: &str) {
        world.config("21").disks.insert(slot.into(), disk("local-lvm", 9.0));
    }
    fn snapshot(world: &mut World) {
        world.live("21").snapshots.push("first".into());
    }
    holds(&[
        ("disk-larger", |w| attach(w, "sata3"), "Failed: db can't be changed so: a change of its disks would detach sata3, which Terraform doesn't know"),
        ("disk-larger", |w| { attach(w, "unused0"); attach(w, "efidisk0") }, ""),
        ("data-new", |w| attach(w, "scsi2"), ""),
        ("node", |w| attach(w, "sata3"), ""),
        ("host", |w| attach(w, "unused0"), "Warning: db also goes with disks that Terraform doesn't know: unused0"),
        ("removed", |w| w.config("21").is_protected = true, "Failed: db can't be changed so: Proxmox's protection is on for it"),
        ("storage", |w| w.config("21").is_protected = true, "Failed: db can't be changed so: Proxmox's protection keeps its drives"),
        ("data-removed", |w| w.config("21").is_protected = true, "Failed: db can't be changed so: Proxmox's protection keeps its drives"),
        ("disk-larger", |w| { w.config("21").is_protected = true; snapshot(w) }, ""),
        ("storage", snapshot, "Failed: db can't be changed so: Proxmox moves no disk that has snapshots: first"),
        ("storage-of-data", |w| _ = w.needs.snapshotted.insert("21".into()), "Failed: db can't be changed so: Proxmox moves no disk that has snapshots: the one that --snapshot takes"),
        ("node", snapshot, "Failed: db can't be changed so: Proxmox can't migrate it with snapshots on local storage: first"),
        ("node", |w| { snapshot(w); w.cluster.replicated.insert("21".into()); }, ""),
        ("node", |w| { snapshot(w); w.config("21").disks = [("scsi0".into(), disk("nas", 16.0))].into() }, ""),
        ("node", |w| { snapshot(w); w.live("21").runs = false; w.config("21").disks = [("scsi0".into(), disk("local-zfs", 16.0))].into() }, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_replaced_guest_never_leaves_its_backup_jobs_unseen() {
    fn purge(world: &mut World) {
        world.before["purge_on_destroy"] = json!(true);
    }
    holds(&[
        ("host", |w| w.job(&["21"], None), ""),
        ("host", |w| { w.job(&["21"], None); purge(w) }, "Failed: db can't be changed so: its replacement would drop it from the backup job nightly"),
        ("host", |w| { w.job(&["210"], None); purge(w) }, ""),
        ("host", |w| { w.job(&["21"], None); w.after["vm_id"] = json!(22) }, "Warning: the backup job nightly names db by its id, 21"),
        ("host", |w| { w.job(&[], Some("family")); w.live("21").pool = Some("family".into()) }, "Warning: db drops out of the backup job nightly, as it leaves that job's pool"),
        ("host", |w| { w.cluster.jobs = None; purge(w) }, "Skipped: a replacement may drop out of its backup jobs, which the token may not read"),
        ("host", |w| w.cluster.jobs = None, ""),
        ("removed", |w| w.job(&["21"], None), "Warning: the backup job nightly names db by its id, 21"),
        ("removed", |w| w.planned_job(&["30"]), ""),
        ("host", |w| { w.planned_job(&["22"]); w.after["vm_id"] = json!(22) }, ""),
        ("removed", |w| { w.planned_job(&["21"]); purge(w) }, "Failed: db can't be changed so: its replacement would drop it from the backup job nightly"),
        ("removed", |w| w.live("21").in_ha = true, "Failed: db can't be changed so: it is in HA, so Proxmox would stop it and then refuse to remove it"),
        ("host", |w| { w.cluster.replicated.insert("21".into()); purge(w) }, "Warning: db drops out of replication"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_token_needs_what_the_change_needs_unless_it_is_one_that_only_reads() {
    holds(&[
        ("host", |w| w.lacks = vec!["/vms/9013 VM.Clone"], "Failed: the token lacks VM.Clone on /vms/9013"),
        ("host", |w| w.lacks = vec!["/sdn/zones/localnetwork/vmbr1 SDN.Use"], "Failed: the token lacks SDN.Use on /sdn/zones/localnetwork/vmbr1"),
        ("vlan", |w| w.lacks = vec!["/sdn/zones/localnetwork/vmbr0 SDN.Use"], ""),
        ("vlan", |w| w.lacks = vec!["/sdn/zones/localnetwork/vmbr0/30 SDN.Use"], "Failed: the token lacks SDN.Use on /sdn/zones/localnetwork/vmbr0/30"),
        ("bridge", |w| { w.lacks = vec!["/sdn/zones/localnetwork/vmbr1 SDN.Use"]; w.node("pve1").bridges.insert("vmbr1".into(), true); }, ""),
        ("node", |w| w.lacks = vec!["/ Sys.Audit"], "Failed: the token lacks Sys.Audit on /"),
        ("node", |w| w.live("21").in_ha = true, "Failed: the token lacks Sys.Console on /"),
        ("new", |w| { w.lacks = vec!["/vms/21 VM.Allocate", "/vms/21 VM.Config.CPU"]; w.after["pool_id"] = json!("lab") }, ""),
        ("host", |w| w.lacks = vec!["/vms VM.Allocate"], "Failed: the token lacks VM.Allocate on /vms"),
        ("host", |w| w.lacks = vec!["/vms VM.Allocate", "/vms/21 VM.Allocate", "/vms/9013 VM.Clone"], ""),
        ("new", |w| { w.lacks = vec!["/vms/21 VM.Allocate", "/storage/local-lvm Datastore.Audit"]; w.node("pve1").stores.clear() }, "Skipped: pve1 has no active storage local-lvm"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_device_needs_its_mapping_on_the_node_and_binds_a_running_vm_there() {
    fn with_igpu(world: &mut World, nodes: &[&str]) {
        world.before["hostpci"] = json!([{ "mapping": "igpu" }]);
        world.after["hostpci"] = world.before["hostpci"].clone();
        world.config("21").devices.insert(igpu());
        world.cluster.mappings.get_mut(&igpu()).unwrap().nodes = nodes.iter().map(ToString::to_string).collect();
    }
    fn use_elsewhere(world: &mut World) {
        world.cluster.guests.insert("30".into(), guest("plex", Config { devices: [igpu()].into(), ..Config::default() }));
    }
    holds(&[
        ("pci-new", |w| w.cluster.mappings.clear(), "Failed: there is no pci mapping igpu"),
        ("pci-new", |w| { w.cluster.mappings.clear(); w.needs.provided.insert("igpu".into()); }, ""),
        ("pci-new", |w| { w.cluster.mappings.clear(); w.lacks = vec!["/mapping/pci/igpu Mapping.Use"] }, "Failed: the token lacks Mapping.Use on /mapping/pci/igpu"),
        ("pci-new", |w| { w.cluster.mappings.clear(); w.lacks = vec!["/mapping/pci/igpu Mapping.Use", "/vms/21 VM.Allocate"] }, "Skipped: the pci mapping igpu was not checked: the token can't see it"),
        ("pci-new", use_elsewhere, "Warning: the pci device igpu is in use by plex"),
        ("pci-new", |w| { use_elsewhere(w); w.live("30").runs = false }, ""),
        ("node", |w| { with_igpu(w, &["pve1"]); w.live("21").runs = false }, "Failed: the pci mapping igpu has no device on pve2"),
        ("node", |w| { with_igpu(w, &["pve1", "pve2"]); w.live("21").runs = false }, ""),
        ("node", |w| with_igpu(w, &["pve1", "pve2"]), "Failed: db can't be changed so: Proxmox can't migrate it while it runs with the pci device igpu"),
        ("node", |w| { with_igpu(w, &["pve1"]); w.after["hostpci"] = json!([]) }, ""),
        ("node", |w| _ = w.config("21").isos.insert(ISO.into()), "Failed: db can't be changed so: Proxmox can't migrate it with local:iso/installer.iso in its CD drive"),
        ("node", |w| _ = w.config("21").isos.insert("nas:iso/installer.iso".into()), ""),
        ("blank-host", |w| w.node("pve1").files.clear(), "Failed: pve1 has no file local:iso/installer.iso"),
        ("tpm-new", |w| _ = w.config("21").disks.insert("tpmstate0".into(), disk("nas", 0.0)), "Failed: db can't be changed so: it has a TPM that Terraform doesn't know, and an empty one would take its place"),
        ("tpm-removed", |w| w.config("21").is_protected = true, "Failed: db can't be changed so: Proxmox's protection keeps its drives"),
        ("lxc-in-place", |w| w.config("21").is_protected = true, "Failed: db can't be changed so: Proxmox's protection keeps its volumes as they are"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_new_mac_must_be_no_running_guests() {
    fn rival(world: &mut World) {
        world.cluster.guests.insert("30".into(), guest("old", Config { macs: ["02:00:00:00:00:21".into()].into(), ..Config::default() }));
    }
    holds(&[
        ("mac", rival, "Failed: the mac 02:00:00:00:00:21, meant for db, is that of old on pve1"),
        ("mac", |w| { rival(w); w.live("30").runs = false }, "Warning: the mac 02:00:00:00:00:21, meant for db, is that of old on pve1"),
        ("mac", |w| { rival(w); w.live("30").config = None }, "Skipped: new MACs were not compared with those on pve1, which is down"),
        ("mac", |w| { rival(w); w.needs.add(VM, "old", Action::Delete, [&json!({ "vm_id": 30 }), &Value::Null], &[]); }, ""),
        ("mac", |w| { w.needs.add(VM, "twin", Action::Create, [&Value::Null, &json!({ "network_device": [{ "mac_address": "02:00:00:00:00:21" }] })], &[]); }, "Failed: the mac 02:00:00:00:00:21 is meant for twin, db"),
    ]);
}

#[test]
#[rustfmt::skip]
fn hardware_needs_privileges_of_its_own() {
    holds(&[
        ("usb-removed", |w| w.lacks = vec!["/mapping/usb/tuner Mapping.Use"], "Failed: the token lacks Mapping.Use on /mapping/usb/tuner"),
        ("pci-new", |w| w.lacks = vec!["/vms/21 VM.Config.HWType"], "Failed: the token lacks VM.Config.HWType on /vms/21"),
        ("card-new", |w| w.lacks = vec!["/sdn/zones/localnetwork/vmbr1/30 SDN.Use"], "Failed: the token lacks SDN.Use on /sdn/zones/localnetwork/vmbr1/30"),
        ("startup", |w| w.lacks = vec!["/ Sys.Modify"], "Failed: the token lacks Sys.Modify on /"),
        ("lxc-in-place", |w| w.lacks = vec!["/ Sys.Modify"], ""),
        ("lxc-new", |w| w.lacks = vec!["/ Sys.Modify"], ""),
        ("lxc-privileged", |w| w.lacks = vec!["/ Sys.Modify"], "Failed: the token lacks Sys.Modify on /"),
        ("lxc-privileged", |w| { w.lacks = vec!["/ Sys.Modify"]; w.cluster.is_before_9 = true }, ""),
    ]);
}

#[test]
fn what_is_roots_is_refused_only_where_the_provider_is_known_to_use_a_token() {
    let verdict = |login: Login| {
        let mut world = World::of("lxc-nesting");
        world.add_needs();
        world.needs.assume_login(login);
        reserved_for_root(&world.needs)[0].0
    };
    assert_eq!(
        [Login::Token, Login::User, Login::Unnamed].map(verdict),
        [Verdict::Failed, Verdict::Skipped, Verdict::Skipped]
    );
}

#[test]
fn a_cluster_that_cannot_be_asked_refuses_only_where_data_is_at_stake() {
    let verdict = |row: &str, change: fn(&mut World)| {
        let mut world = World::of(row);
        change(&mut world);
        world.add_needs();
        unasked(&world.needs, &[problem("there is no token")])[0].0
    };
    assert_eq!(["new", "removed", "node"].map(|row| verdict(row, |_| ())), [Verdict::Skipped; 3]);
    assert_eq!(["host", "disk-larger"].map(|row| verdict(row, |_| ())), [Verdict::Failed; 2]);
    assert_eq!(verdict("new", World::as_container), Verdict::Failed);
}

#[test]
fn an_id_may_pass_from_a_machine_that_goes_but_not_from_one_that_is_still_there() {
    let (mut world, new) = (World::of("removed"), World::of("new").after);
    world.add_needs();
    world.needs.add(VM, "heir", Action::Create, [&Value::Null, &new], &[]);
    assert_eq!(world.needs.hand_over_ids(), ["heir".into()].into());
    assert_eq!(in_brief(judge(&world.needs, &world.cluster)), "");
    world.needs.add(VM, "twin", Action::Create, [&Value::Null, &new], &[]);
    world.needs.hand_over_ids();
    assert_eq!(in_brief(judge(&world.needs, &world.cluster)), "Failed: the VM id 21 is meant for db, db");

    let mut world = World::of("removed");
    world.add_needs();
    world.needs.add(CONTAINER, "heir", Action::Create, [&Value::Null, &World::of("lxc-new").after], &[]);
    world.needs.hand_over_ids();
    let expected = "Failed: db would be made while the guest that has the VM id 21 is being deleted";
    assert_eq!(in_brief(judge(&world.needs, &world.cluster)), expected);

    let mut world = World::of("host");
    world.add_needs();
    world.needs.machines[0].overlaps = true;
    let expected = "Failed: the VM id 21, meant for db, is taken by the machine that it follows";
    assert_eq!(in_brief(judge(&world.needs, &world.cluster)), expected);
}

#[test]
fn a_name_that_terraform_takes_for_sensitive_is_judged_and_not_shown() {
    let mut world = World::of("bridge");
    world.node("pve1").bridges.remove("vmbr1");
    world.add_needs();
    world.after["network_device"][0]["bridge"] = json!(crate::machine::HIDDEN);
    world.needs.learn_what_is_sensitive([&world.before, &world.after]);
    let (_, missing) = judge(&world.needs, &world.cluster).pop().unwrap();
    assert!(!format!("{:?}", world.needs.without_sensitive(missing.clone())).contains("vmbr1"));
    assert_eq!(missing.message, "pve1 has no bridge vmbr1");
}
