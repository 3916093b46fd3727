use serde_json::json;

use super::*;

fn found(is_container: bool, changes: Value) -> Found {
    let mut config = match is_container {
        true => json!({
            "hostname": "pi", "cores": 1, "memory": 512, "swap": 512, "unprivileged": 1, "onboot": 1,
            "rootfs": "tank:subvol-7-disk-0,size=8G", "net0": "name=eth0,bridge=vmbr0,hwaddr=BC:24:11:00:00:07,ip=dhcp",
        }),
        false => json!({
            "name": "nas", "cpu": "x86-64-v2-AES", "memory": "2048", "onboot": 1, "scsihw": "lsi",
            "scsi0": "tank:vm-7-disk-0,discard=on,iothread=1,size=32G", "net0": "virtio=BC:24:11:00:00:07,bridge=vmbr0",
        }),
    };
    let settings = config.as_object_mut().unwrap();
    settings.extend(changes.as_object().unwrap().clone());
    settings.retain(|_, value| !value.is_null());
    Found { id: 7, node: "pve1".into(), is_container, runs: true, config, ..Found::default() }
}

/// The lines of its entry that the usual guest's lacks, with single spaces.
fn news(guest: &Found) -> Vec<String> {
    let lines = |guest: &Found| -> Vec<String> {
        let text = Entry::of(guest, "x".into()).unwrap().text();
        text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
    };
    let usual = lines(&found(guest.is_container, json!({})));
    lines(guest).into_iter().filter(|line| !usual.contains(line)).collect()
}

#[test]
fn the_system_disk_is_the_first_that_boots_and_media_are_no_disks() {
    let guest = found(
        false,
        json!({
            "boot": "order=ide2;sata1;scsi0", "sata1": "ssd:vm-7-disk-1,size=2252M,ssd=1",
            "ide2": "local:iso/a.iso,media=cdrom", "ide0": "tank:vm-7-cloudinit", "unused0": "tank:vm-7-disk-9",
        }),
    );
    let expected = [
        r#"storage = "ssd""#,
        "disk = 2",
        r#"disk_slot = "sata1""#,
        "disk_options = { discard = false, ssd = true }",
        r#"data_disks = { scsi0 = { size = 32, storage = "tank" } }"#,
    ];
    assert_eq!(news(&guest), expected);
}

#[test]
fn the_address_is_the_one_that_proxmox_sets_or_else_the_one_reported_for_the_first_card() {
    let mut guest = found(false, json!({ "agent": "enabled=1" }));
    let reported = [("02:42:00:00:00:01", "172.17.0.1/16"), ("bc:24:11:00:00:07", "169.254.3.3/16")];
    let reported = reported.into_iter().chain([("bc:24:11:00:00:07", "10.1.2.3/22")]);
    guest.reported = reported.map(|(mac, address)| (mac.into(), address.parse().unwrap())).collect();
    let reserve = "# It has 10.1.2.3 now. If that is from DHCP, reserve it.";
    assert_eq!(news(&guest), [reserve, "host = 515", r#"network = "10.1.0.0/22""#]);
    guest.config["ipconfig0"] = "ip=192.168.1.9/24,gw=192.168.1.1".into();
    assert_eq!(news(&guest), ["host = 9", r#"network = "192.168.1.0/24""#]);
    guest.config["ipconfig0"] = "ip=192.168.1.9/32".into();
    assert_eq!(news(&guest), [""; 0]);
}

#[test]
fn a_guests_text_stays_text() {
    let guest = found(true, json!({ "mp0": r#"/tank/${file("x")} %{if} \,mp=/a b"# }));
    let expected =
        r#"data_disks = { mp0 = { bind = "/tank/$${file(\"x\")} %%{if} \\", mount = "/a b", backup = false } }"#;
    assert_eq!(news(&guest), [expected]);
}

#[test]
fn what_no_entry_can_say_is_named_by_its_setting() {
    let card = "name=eth1,bridge=vmbr1,hwaddr=BC:24:11:00:00:08,ip=dhcp";
    let cases = [
        (false, json!({ "template": 1, "lock": "backup" }), "template lock"),
        (false, json!({ "agent": "1,fstrim_cloned_disks=1", "memory": null }), "agent memory"),
        (false, json!({ "sata1": "/dev/disk/by-path/pci-0000:00:17.0-ata-2,size=4T" }), "sata1"),
        (false, json!({ "scsi1": "a:b,size=512M", "scsi2": "a:c,size=1G,mbps_rd=9" }), "scsi1 scsi2"),
        (false, json!({ "scsi10": "a:b,size=1G" }), "scsi10"),
        (false, json!({ "hostpci0": "0000:00:02.0,pcie=1", "usb0": "host=1a86:7523" }), "hostpci0 usb0"),
        (false, json!({ "hostpci1": "mapping=igpu" }), "hostpci1"),
        (false, json!({ "net2": "virtio=BC:24:11:00:00:08,bridge=vmbr1" }), "net2"),
        (false, json!({ "net0": "ne2k_pci=BC:24:11:00:00:08,bridge=vmbr1" }), "net0"),
        (false, json!({ "net0": null }), "net0"),
        (false, json!({ "cpu": null, "cpulimit": 2 }), "cpulimit"),
        (true, json!({ "mp1": "tank:subvol-7-disk-1,mp=/a,size=1G" }), "mp1"),
        (true, json!({ "rootfs": "/srv/root" }), "rootfs"),
        (true, json!({ "net0": "name=eth0,bridge=vmbr0", "net1": card }), "net0"),
    ];
    for (is_container, changes, settings) in cases {
        let obstacles = Entry::of(&found(is_container, changes), "x".into()).unwrap_err();
        let named: Vec<&str> = obstacles.iter().map(|obstacle| obstacle.split(':').next().unwrap()).collect();
        assert_eq!(named.join(" "), settings, "{obstacles:?}");
    }
}

#[test]
fn a_name_is_one_that_the_module_takes_and_no_other_entry_has() {
    let name = |own: Value| found(false, json!({ "name": own })).host_name(|name| ["app1", "app1-7"].contains(&name));
    let names = [json!("NAS.home.arpa"), json!("my_vm--2-"), json!("3cx"), json!(null), json!("app1")].map(name);
    assert_eq!(names, ["nas", "my-vm-2", "guest-3cx", "guest-7", "app1-7-7"]);
}
