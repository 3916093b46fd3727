//! The keys of a VM.

use hcl::Value as Hcl;

use super::Draft;
use super::options::{Keys, Options, storage_of};

const BUSES: [&str; 4] = ["scsi", "virtio", "sata", "ide"];
const MODELS: [&str; 5] = ["virtio", "e1000", "e1000e", "rtl8139", "vmxnet3"];
/// The options of a disk that the provider sets and the module has no key for.
const LIMITS: [&str; 3] = ["iops", "mbps", "queues"];

struct Disk {
    slot: String,
    storage: String,
    gib: u64,
    options: Keys,
}

pub fn describe(draft: &mut Draft<'_>) {
    let guest = draft.guest;
    if guest.should_have_agent() && guest.reported.is_empty() {
        draft.obstacles.push(
            "agent: it is enabled and reports no address, for which every plan would wait 15 minutes; \
             install the guest agent, or switch the option off"
                .into(),
        );
    }
    cards(draft);
    sizes(draft);
    let storage = disks(draft);
    firmware(draft, &storage);
    devices(draft);
    if guest.options("scsihw").is_none() {
        draft.keys.set("scsihw_unset", true);
        let id = guest.id;
        draft.remarks.push(format!("Before you change it here, run `qm set {id} --scsihw lsi` and drop scsihw_unset."));
    }
}

fn cards(draft: &mut Draft<'_>) {
    let model_of = |card: &Options| MODELS.into_iter().find(|model| card.get(model).is_some());
    for (number, _) in draft.guest.numbered("net").iter().filter(|(_, card)| model_of(card).is_none()) {
        draft.obstacles.push(format!("net{number}: its model is none of {}", MODELS.join(", ")));
    }
    let cloud_init = draft.guest.options("ipconfig0").unwrap_or_default();
    draft.cards(cloud_init.get("ip"), |_, card, keys| {
        let model = model_of(card)?;
        keys.unless("model", model, "virtio");
        keys.some("queues", card.number("queues"));
        keys.some("trunks", card.get("trunks"));
        keys.unless("disconnected", card.flag("link_down") == Some(true), false);
        card.get(model).map(String::from)
    });
}

fn sizes(draft: &mut Draft<'_>) {
    let (guest, keys) = (draft.guest, &mut draft.keys);
    let [cores, sockets] = ["cores", "sockets"].map(|key| guest.number(key).unwrap_or(1));
    keys.set("cores", cores);
    keys.unless("sockets", sockets, 1);
    // This is how the provider reads a VM that names no type.
    let cpu = guest.options("cpu");
    let cpu_type = cpu.as_ref().map_or("qemu64", |cpu| cpu.main("cputype"));
    keys.unless("cpu_type", cpu_type, "x86-64-v2-AES");
    // The module has no cpu block for these values, and so no place in which to leave the rest alone.
    if (cores, sockets, cpu_type) == (1, 1, "qemu64") {
        for key in ["cpulimit", "cpuunits", "vcpus"].into_iter().filter(|key| guest.options(key).is_some()) {
            draft.obstacles.push(format!("{key}: it can't be kept on one core with no CPU type; choose a type"));
        }
    }
    match guest.options("memory").and_then(|memory| memory.main("current").parse::<u64>().ok()) {
        Some(memory) => keys.set("memory", memory),
        None => draft.obstacles.push("memory: it is not set, which the provider reads as 0; set it to 512".into()),
    }
    keys.unless("balloon", guest.number("balloon").unwrap_or(0), 0);
}

fn disk(slot: String, drive: &Options) -> Result<Disk, String> {
    let Some(storage) = storage_of(drive.main("file")) else {
        return Err(format!("{slot}: it is a device of the node, which only the root@pam login may attach"));
    };
    if slot.trim_start_matches(char::is_alphabetic).len() > 1 {
        return Err(format!("{slot}: the module's slots end at 9; move the disk to a lower one"));
    }
    if let Some(limit) = drive.names().find(|name| LIMITS.iter().any(|limit| name.starts_with(limit))) {
        return Err(format!("{slot}: the module has no key for its option {limit}"));
    }
    // The provider counts whole GiB.
    let gib = drive.gib().filter(|gib| *gib >= 1.0).ok_or_else(|| format!("{slot}: it is smaller than 1 GiB"))?;
    let mut options = Keys::default();
    options.unless("discard", drive.get("discard") == Some("on"), true);
    let takes_iothread = slot.starts_with("scsi") || slot.starts_with("virtio");
    options.unless("iothread", drive.flag("iothread") == Some(true), takes_iothread);
    options.unless("ssd", drive.flag("ssd") == Some(true), false);
    options.unless("cache", drive.get("cache").unwrap_or("none"), "none");
    options.unless("aio", drive.get("aio").unwrap_or("io_uring"), "io_uring");
    options.unless("backup", drive.flag("backup").unwrap_or(true), true);
    options.unless("replicate", drive.flag("replicate").unwrap_or(true), true);
    options.some("serial", drive.get("serial"));
    Ok(Disk { slot, storage: storage.into(), gib: gib as u64, options })
}

/// Gives the storage that the entry names, if it has a disk.
fn disks(draft: &mut Draft<'_>) -> String {
    let (guest, mut disks) = (draft.guest, Vec::new());
    for bus in BUSES {
        for (number, drive) in guest.numbered(bus) {
            let volume = drive.main("file");
            if drive.get("media") != Some("cdrom") && volume != "none" && !volume.contains("-cloudinit") {
                match disk(format!("{bus}{number}"), &drive) {
                    Ok(disk) => disks.push(disk),
                    Err(obstacle) => draft.obstacles.push(obstacle),
                }
            }
        }
    }
    if disks.is_empty() {
        draft.keys.set("disk", 0);
        return String::new();
    }
    let boot = guest.options("boot").unwrap_or_default();
    let mut order =
        boot.get("order").into_iter().flat_map(|order| order.split(';')).chain(guest.config["bootdisk"].as_str());
    let system = disks.remove(order.find_map(|slot| disks.iter().position(|disk| disk.slot == slot)).unwrap_or(0));
    draft.keys.set("storage", system.storage.as_str());
    draft.keys.set("disk", system.gib);
    draft.keys.unless("disk_slot", system.slot.as_str(), "scsi0");
    draft.keys.filled("disk_options", system.options);

    let mut data = Keys::default();
    for disk in disks {
        let mut keys = Keys::default();
        keys.set("size", disk.gib);
        keys.unless("storage", disk.storage.as_str(), &system.storage);
        keys.extend(disk.options);
        data.set(&disk.slot, keys);
    }
    draft.keys.filled("data_disks", data);
    system.storage
}

fn firmware(draft: &mut Draft<'_>, storage: &str) {
    let (guest, keys) = (draft.guest, &mut draft.keys);
    let is_uefi = guest.config["bios"] == "ovmf";
    keys.unless("firmware", if is_uefi { "uefi" } else { "bios" }, "bios");
    keys.some("machine", guest.config["machine"].as_str());
    let stored = |volume: &Options| {
        let mut keys = Keys::default();
        keys.unless("storage", storage_of(volume.main("file")).unwrap_or_default(), storage);
        keys
    };
    let or_true = |keys: Keys| if keys.0.is_empty() { Hcl::Bool(true) } else { keys.into() };
    let efi_disk = guest.options("efidisk0").map_or(Hcl::Bool(false), |disk| {
        let mut keys = stored(&disk);
        keys.unless("type", disk.get("efitype").unwrap_or("2m"), "4m");
        keys.unless("secure_boot", disk.flag("pre-enrolled-keys") == Some(true), false);
        or_true(keys)
    });
    keys.unless("efi_disk", efi_disk, Hcl::Bool(is_uefi));
    if let Some(tpm) = guest.options("tpmstate0") {
        let mut own = stored(&tpm);
        own.unless("version", tpm.get("version").unwrap_or("v2.0"), "v2.0");
        keys.set("tpm", or_true(own));
    }
}

fn devices(draft: &mut Draft<'_>) {
    let is_q35 = draft.guest.config["machine"].as_str().is_some_and(|machine| machine.contains("q35"));
    for (kind, key) in [("hostpci", "pci"), ("usb", "usb")] {
        let mut devices = Vec::new();
        for (number, device) in draft.in_order(kind).iter().enumerate() {
            let Some(mapping) = device.get("mapping") else {
                let way = "choose it by a mapping (Datacenter → Resource Mappings)";
                draft.obstacles.push(format!("{kind}{number}: it names a device by its id, which no token may; {way}"));
                continue;
            };
            let mut keys = Keys::default();
            keys.set("mapping", mapping);
            if key == "pci" {
                keys.unless("pcie", device.flag("pcie") == Some(true), is_q35);
                keys.unless("primary_gpu", device.flag("x-vga") == Some(true), false);
                keys.unless("rombar", device.flag("rombar").unwrap_or(true), true);
                keys.some("mdev", device.get("mdev"));
            } else {
                keys.unless("usb3", device.flag("usb3") == Some(true), false);
            }
            devices.push(if keys.0.len() == 1 { mapping.into() } else { keys.into() });
        }
        draft.keys.list(key, devices);
    }
}
