//! The keys of an LXC container.

use hcl::Value as Hcl;

use super::Draft;
use super::options::{Keys, Options, storage_of};
use crate::machine::proxmox::cluster::is_on;

pub fn describe(draft: &mut Draft<'_>) {
    let guest = draft.guest;
    cards(draft);
    // The import has a cpu block only if that holds more than the provider's defaults, and an entry only with cores.
    let has_more = ["cpulimit", "cpuunits"].iter().any(|key| guest.options(key).is_some_and(|set| set.bare != "0"))
        || guest.options("arch").is_some_and(|arch| arch.bare != "amd64");
    let cores = guest.number("cores").unwrap_or(1);
    draft.keys.some("cores", (cores != 1 || has_more).then_some(cores));
    if guest.number("cores").is_none() {
        draft.remarks.push("It may use every core, until you set or change cores.".into());
    }
    match guest.number("memory") {
        Some(memory) => draft.keys.set("memory", memory),
        None => draft.obstacles.push("memory: it is not set, which the provider reads as 0; set it to 512".into()),
    }
    draft.keys.unless("swap", guest.number("swap").unwrap_or(0), 512);
    draft.keys.unless("unprivileged", is_on(&guest.config["unprivileged"]), true);

    let root = guest.options("rootfs").unwrap_or_default();
    let Some((storage, gib)) = storage_of(root.main("volume")).zip(root.gib().filter(|gib| *gib >= 1.0)) else {
        return draft.obstacles.push("rootfs: it is no volume of 1 GiB or more".into());
    };
    draft.keys.set("storage", storage);
    draft.keys.set("disk", gib as u64);
    let mut mounts = Keys::default();
    for (number, mount) in draft.in_order("mp").iter().enumerate() {
        mounts.set(&format!("mp{number}"), mount_point(mount, storage));
    }
    draft.keys.filled("data_disks", mounts);
}

fn cards(draft: &mut Draft<'_>) {
    let cards = draft.guest.numbered("net");
    // When any card changes, the provider writes them all anew, and hands out the addresses by their order.
    let has_address = |card: &Options| card.get("ip").or(card.get("ip6")).is_some();
    for pair in cards.windows(2).filter(|pair| !has_address(&pair[0].1) && has_address(&pair[1].1)) {
        let (bare, next) = (pair[0].0, pair[1].0);
        draft.obstacles.push(format!("net{bare}: it has no ip, and could be given that of net{next}; set ip=manual"));
    }
    draft.cards(cards.first().and_then(|(_, card)| card.get("ip")), |index, card, keys| {
        keys.some("name", card.get("name").filter(|name| *name != format!("eth{index}")));
        card.get("hwaddr").map(String::from)
    });
}

fn mount_point(mount: &Options, root_storage: &str) -> Keys {
    let (mut keys, volume) = (Keys::default(), mount.main("volume"));
    keys.some("size", mount.gib());
    match storage_of(volume) {
        Some(storage) => keys.unless("storage", storage, root_storage),
        None => keys.set("bind", volume),
    }
    keys.some("mount", mount.get("mp"));
    keys.unless("backup", mount.flag("backup") == Some(true), true);
    keys.unless("replicate", mount.flag("replicate").unwrap_or(true), true);
    for (key, option) in [("read_only", "ro"), ("acl", "acl"), ("quota", "quota"), ("shared", "shared")] {
        keys.unless(key, mount.flag(option) == Some(true), false);
    }
    let options = mount.get("mountoptions").into_iter().flat_map(|options| options.split(';'));
    keys.list("mount_options", options.filter(|option| !option.is_empty()).map(Hcl::from).collect());
    keys
}
