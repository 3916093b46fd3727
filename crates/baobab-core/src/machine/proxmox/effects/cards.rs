//! Network cards. The provider numbers them by position, and their addresses likewise.

use serde_json::Value;

use super::Change;
use crate::fleet::is_unknown;
use crate::machine::proxmox::blocks;

/// `block` is the provider's name for a card.
pub fn judge(change: &mut Change<'_>, block: &str) {
    let [old, new] = [change.before, change.after].map(|side| blocks::of(side, block).collect::<Vec<_>>());
    let first_other = old.iter().zip(&new).position(|(old, new)| differ(old, new));
    let cuts = first_other.is_some() || new.len() < old.len();
    change.say([(cuts && change.changed(&format!("/{block}")), "may cut SSH")]);
    let moves_up = |index: &usize| {
        let is_alike =
            |later: &&Value| ["bridge", "vlan_id"].iter().all(|key| !is_other(&later[key], &new[*index][key]));
        new.len() < old.len() && old[index + 1..].iter().any(is_alike)
    };
    if let Some(index) = first_other.filter(moves_up) {
        change.effects.words.push(format!("the cards after net{index} move up"));
        change.effects.advice.push((
            format!("gives net{index} the settings of a later card, while names and MACs stay with their places"),
            "check what inside the guest, or in your router, goes by a card's name or MAC",
        ));
    }
}

/// A null stands for the provider's default, or for what it keeps.
fn is_other(old: &Value, new: &Value) -> bool {
    let is_unset = |value: &Value| value.is_null() || *value == 0 || *value == false || *value == "";
    old != new && !is_unknown(new) && !(is_unset(old) && is_unset(new))
}

fn differ(old: &Value, new: &Value) -> bool {
    new.as_object().into_iter().flatten().any(|(key, value)| is_other(&old[key], value))
}

fn has_address(vm: &Value, index: usize) -> bool {
    let config = &vm["initialization"][0]["ip_config"][index];
    ["ipv4", "ipv6"].iter().any(|family| !config[family][0].is_null())
}

/// The cards that cloud-init sets up, and that get another MAC. A clone may have its template's addresses.
fn with_other_mac(before: &Value, after: &Value) -> bool {
    let is_set_up = |index: usize| has_address(before, index) || before["initialization"][0].is_null();
    let pairs = blocks::cards(before).zip(blocks::cards(after));
    pairs.enumerate().any(|(index, (old, new))| is_set_up(index) && is_other(&old["mac_address"], &new["mac_address"]))
}

/// Whether cloud-init may take the VM for a new one at its next start. A card that goes may have had an address until
/// just now, since that is taken off by hand.
pub fn change_the_seed(before: &Value, after: &Value) -> bool {
    with_other_mac(before, after) || blocks::cards(after).count() < blocks::cards(before).count()
}

pub fn judge_cloud_init(change: &mut Change<'_>, restarts: bool) {
    let (before, after) = (change.before, change.after);
    if before["initialization"][0].is_null() || after["initialization"][0].is_null() {
        return;
    }
    let configs = |vm: &Value| blocks::of(&vm["initialization"][0], "ip_config").count();
    let is_known = !is_unknown(&after["initialization"][0]["ip_config"]);
    for index in
        (0..configs(before)).filter(|index| is_known && has_address(before, *index) && !has_address(after, *index))
    {
        change.block(
            format!("the provider can't take the address off its card net{index}, and would restart it at every run"),
            "first clear that card's IP Config, under the guest's Cloud-Init in Proxmox",
        );
    }
    if with_other_mac(before, after) && !restarts && before["started"] != false && after["started"] != false {
        change.effects.advice.push((
            "gets its new MAC at once, and cloud-init sets that card up only at its next start".into(),
            "restart it in Proxmox right after the apply",
        ));
    }
}
