//! Taking over guests that a person made, with the real provider.

use serde_json::{Value, json};

use crate::harness::Run;
use crate::proxmox::cluster::{Cluster, MAIN_TF, SETTINGS};

const PRODUCTION_TF: &str = "terraform/environments/production/main.tf";
const DEBIAN: &str = "ostemplate=local:vztmpl/debian-13-standard_13.1-2_amd64.tar.zst";

/// Through the API, with what the web interface would send.
fn make(lab: &Cluster, kind: &str, settings: &str) {
    let form: String = settings.split_whitespace().map(|setting| format!(" --data-urlencode '{setting}'")).collect();
    let curl =
        r#"curl -sS --fail-with-body --cacert "$PROXMOX_CA_FILE" -H "Authorization: PVEAPIToken=$PROXMOX_ADMIN_TOKEN""#;
    lab.sh(&format!("{curl}{form} {}/api2/json/nodes/pve1/{kind}", lab.url.trim_end_matches('/'))).ok();
}

fn from_an_iso(lab: &Cluster) {
    make(
        lab,
        "qemu",
        "vmid=101 name=photos memory=4096 cores=2 sockets=1 numa=0 cpu=x86-64-v2-AES ostype=l26 start=1
         scsihw=virtio-scsi-single scsi0=local-lvm:32,iothread=1 ide2=local:iso/installer.iso,media=cdrom
         net0=virtio,bridge=vmbr0,firewall=1 boot=order=scsi0;ide2;net0 description=Ours",
    );
}

fn text(run: &Run, name: &str) -> String {
    let event = run.all("text").into_iter().find(|event| event["name"] == name);
    event.unwrap_or_else(|| panic!("there are no {name}\n{run}"))["text"].as_str().unwrap().into()
}

fn paste(lab: &Cluster, file: &str, run: &Run) {
    lab.edit(file, "  vms = {\n", &format!("  vms = {{\n{}", text(run, "entries")));
    lab.append(file, &format!("\n{}", text(run, "imports")));
}

fn without_shipped_hosts(lab: &Cluster, file: &str) {
    let kept = lab
        .read(file)
        .lines()
        .filter(|line| !line.contains("{ host = "))
        .fold(String::new(), |all, line| all + line + "\n");
    lab.write(file, kept);
}

#[test]
fn guests_as_people_make_them_are_imported_untouched_and_then_follow_their_entries() {
    let lab = Cluster::quick();
    from_an_iso(&lab);
    make(
        &lab,
        "qemu",
        "vmid=102 name=NAS.home memory=8192 balloon=2048 cores=4 cpu=host,flags=+aes onboot=1 protection=1 start=1
         sata0=local-lvm:16,ssd=1 sata1=nas:1024,format=qcow2,cache=writeback,backup=0 sata2=local-zfs:500 agent=1
         net0=e1000=BC:24:11:00:01:02,bridge=vmbr0,tag=30 startup=order=1,up=30 tags=storage;important",
    );
    let address = json!({ "ip-address": "192.168.30.7", "ip-address-type": "ipv4", "prefix": 24 });
    let card = json!({ "name": "eth0", "hardware-address": "bc:24:11:00:01:02", "ip-addresses": [address] });
    lab.order(json!(["set_guest", 102, "agent", { "interfaces": [card] }]));
    make(
        &lab,
        "qemu",
        "vmid=103 name=win11 memory=8192 cores=4 bios=ovmf machine=pc-q35-9.0 ostype=win11 vga=qxl agent=1 tablet=0
         scsihw=virtio-scsi-pci keyboard=de audio0=device=ich9-intel-hda,driver=spice rng0=source=/dev/urandom
         watchdog=model=i6300esb,action=reset hotplug=disk,usb localtime=1 numa=1 cpuunits=50 acpi=0
         ide3=local:iso/installer.iso,media=cdrom smbios1=uuid=0b2c3d4e-0000-4000-8000-000000000001,serial=QQ==,base64=1
         efidisk0=local-lvm:1,efitype=4m,pre-enrolled-keys=1 tpmstate0=local-zfs:1,version=v2.0 usb0=mapping=tuner
         virtio0=local-lvm:64,discard=on net0=virtio,bridge=vmbr0 hostpci0=mapping=igpu,pcie=1,x-vga=1",
    );
    make(
        &lab,
        "qemu",
        "vmid=104 name=app1 memory=512 scsi0=local-lvm:8 serial0=socket start=1 net0=virtio,bridge=vmbr0,queues=4
         net1=virtio,bridge=vmbr1,tag=40,mtu=1400 ide2=local-lvm:cloudinit ipconfig0=ip=10.20.0.104/24 ciuser=me
         scsihw=lsi cipassword=hunter2hunter2 nameserver=9.9.9.9 vga=serial0",
    );
    make(
        &lab,
        "lxc",
        &format!(
            "vmid=200 hostname=pihole {DEBIAN} unprivileged=1 features=nesting=1 cores=1 memory=512 swap=512 start=1
             rootfs=local-lvm:8 mp0=local-zfs:1024,mp=/srv/data
             net0=name=eth0,bridge=vmbr0,firewall=1,ip=192.168.1.53/24,gw=192.168.1.1,ip6=auto"
        ),
    );
    let card = "net0=name=lan,bridge=vmbr0,ip=dhcp";
    make(&lab, "lxc", &format!("vmid=201 hostname=media {DEBIAN} memory=2048 cpulimit=2 rootfs=local-lvm:4 {card}"));
    let as_root = json!({ "mp0": "/tank/films,mp=/films,ro=1", "features": "keyctl=1", "dev0": "/dev/dri/card0" });
    lab.order(json!(["configure", 201, as_root]));
    lab.make("staging");
    lab.baobab("drift staging").exits(2).says("`baobab adopt staging 101`");
    let before = lab.order(json!(["guests"]));

    let run = lab.json("adopt staging 101 102 103 104 200 201 101").ok();
    assert_eq!(lab.done(), [""; 0]);
    assert!(text(&run, "entries").contains("host         = 7\n      network      = \"192.168.30.0/24\""), "{run}");
    paste(&lab, MAIN_TF, &run);
    lab.sh(&format!("terraform fmt -check -diff {MAIN_TF}")).ok();
    let run = lab.json("up staging --yes").ok();
    let mut planned = run.planned("vms");
    planned.sort();
    assert_eq!(planned, ["app1-104", "media", "nas", "photos", "pihole", "win11"].map(|name| format!("import {name}")));
    let sent = lab.order(json!(["sent"]));
    let only_its_name = |request: &Value| request["values"].as_object().unwrap().keys().eq(["name"]);
    assert!(sent.as_array().unwrap().iter().all(only_its_name), "{sent}");
    assert_eq!(lab.order(json!(["guests"])), before);
    let plays = run.plan()["playbooks"].take();
    let configured = plays.as_array().unwrap().iter().flat_map(|play| play["hosts"].as_array().unwrap());
    assert!(configured.clone().any(|host| host == "app1"), "{run}");
    assert!(configured.into_iter().all(|host| host == "app1" || host == "dns1" || host == "dns2"), "{run}");
    lab.baobab("snapshot create staging first").ok();
    assert_eq!([102, 200].map(|id| lab.guest(id)["snapshots"].take()), [json!(["first"]), json!(["first"])]);
    lab.baobab("plan staging --detailed-exitcode").ok();
    lab.baobab("adopt production 101 200").exits(1).says("the guest 101 is photos in staging already");

    // Only what the entry changes is changed.
    lab.edit(MAIN_TF, "memory       = 4096", "memory       = 6144").edit(
        MAIN_TF,
        "sata2 = { size = 500",
        "sata2 = { size = 600",
    );
    lab.baobab("up staging --yes").exits(3).says("--scsihw lsi");
    lab.order(json!(["configure", 102, { "scsihw": "lsi" }]));
    lab.edit(MAIN_TF, "scsihw_unset = true", "").baobab("up staging --yes").ok();
    let mut photos = before["101"]["config"].clone();
    photos["memory"] = lab.guest(101)["config"]["memory"].take();
    assert_eq!(photos["memory"].to_string().trim_matches('"'), "6144");
    assert!(photos.as_object().unwrap().iter().all(|(key, value)| lab.guest(101)["config"][key] == *value));
    let nas = lab.guest(102)["config"].take();
    assert!(nas["sata2"].as_str().unwrap().contains("size=600G"), "{nas}");
    assert_eq!([&nas["name"], &nas["cpu"]], [&before["102"]["config"]["name"], &before["102"]["config"]["cpu"]]);
}

#[test]
fn what_root_adds_to_a_container_of_the_lab_is_kept_and_is_never_left_to_the_token() {
    let lab = Cluster::quick();
    lab.order(json!(["add_file", "local:vztmpl/baobab-debian-13.tar.zst"]));
    without_shipped_hosts(&lab, MAIN_TF);
    lab.edit(MAIN_TF, "  vms = {\n", "  vms = {\n    films = { host = 41, type = \"lxc\", groups = [\"dns\"] }\n");
    lab.make("staging");
    let as_root = json!({ "mp0": "/tank/films,mp=/films", "features": "keyctl=1,nesting=1", "dev0": "/dev/dri/card0" });
    lab.order(json!(["configure", 2041, as_root]));

    let bind = r#"host = 41, data_disks = { mp0 = { bind = "/tank/films", mount = "/films", backup = false } },"#;
    assert_eq!(lab.edit(MAIN_TF, "host = 41,", bind).json("plan staging").ok().planned("vms"), [""; 0]);
    lab.baobab("rebuild staging films --yes --allow-destroy films").exits(3).says("only the root@pam login");
    assert_eq!(lab.done(), [""; 0]);
}

#[test]
fn a_guest_that_no_entry_fits_gets_none_and_the_others_get_theirs() {
    let lab = Cluster::quick();
    lab.append("baobab.yml", "terraform:\n  binary: tofu\n");
    from_an_iso(&lab);
    for id in [102, 103, 104] {
        make(
            &lab,
            "qemu",
            &format!("vmid={id} name=vm{id} scsihw=lsi memory=512 scsi0=local-lvm:8 net0=virtio,bridge=vmbr0"),
        );
    }
    lab.order(json!(["configure", 102, { "hostpci0": "0000:00:02.0", "sata1": "/dev/disk/by-id/ata-x,size=4T" }]));
    // Only a plan shows these two: one the module would change, and the other it refuses.
    lab.order(json!(["configure", 103, { "ivshmem": "size=32" }]));
    lab.order(json!(["configure", 104, { "machine": "virt" }]));

    let run = lab.json("adopt staging 101 102 103 104 777").exits(1);
    assert_eq!(text(&run, "imports").matches("import {").count(), 1, "{run}");
    assert!(text(&run, "entries").contains("photos = {") && !text(&run, "entries").contains("vm10"), "{run}");
    run.says("hostpci0: it names a device by its id")
        .says("sata1: it is a device of the node")
        .says("no entry can take over vm103 (103) as it is")
        .says("would change memory")
        .says("vm104: machine must be")
        .says("there is no guest 777");
    assert_eq!(lab.done(), [""; 0]);

    lab.baobab("adopt sandbox 101").exits(1).says("sandbox is not on Proxmox");
    lab.remove("terraform/modules/proxmox_vm/plain_vms.tf").baobab("adopt staging 101").exits(1).says("baobab upgrade");
    lab.append(MAIN_TF, "locals {").baobab("adopt staging 101").exits(1).says(&format!("can't read {MAIN_TF}"));
}

#[test]
fn a_lab_may_hold_only_adopted_guests_and_no_second_environment_imports_one() {
    let lab = Cluster::quick();
    from_an_iso(&lab);
    lab.write("playbooks/site.yml", "- { hosts: baobab_hosts, tasks: [fail: {}] }\n");
    lab.edit(SETTINGS, "dns:\n  zone: staging.lab.example\n", "");
    lab.edit("baobab.yml", "dns:\n  verify: false\n", "");
    without_shipped_hosts(&lab, MAIN_TF);
    let run = lab.json("adopt staging 101").ok();
    paste(&lab, MAIN_TF, &run);
    lab.baobab("up staging --yes").ok().says("photos: it has no address");
    lab.baobab("drift production").lacks("no environment manages photos");

    paste(&lab, PRODUCTION_TF, &run);
    lab.done();
    lab.baobab("up production --yes")
        .exits(3)
        .says("the guest 101 would be imported, and is photos in staging already");
    assert_eq!(lab.done(), [""; 0]);
    lab.baobab("plan staging --detailed-exitcode").ok();
}
