//! A VM's EFI disk and TPM: small volumes that hold its keys, and its way to boot.

use super::{Change, UNPROTECT};

const TPM_KEYS: &str = "the guest loses its keys, and what they unlock, such as BitLocker's disks";
const EFI_KEYS: &str = "the guest loses its boot entries and Secure Boot keys";

/// Gives whether one of them moves to another storage.
pub fn judge(change: &mut Change<'_>) -> bool {
    let mut moves = false;
    for (block, slot, what, keys) in
        [("efi_disk", "efidisk0", "EFI disk", EFI_KEYS), ("tpm_state", "tpmstate0", "TPM", TPM_KEYS)]
    {
        if change.before[block][0].is_null() || !change.changed(&format!("/{block}")) {
            continue;
        }
        let is_removed = change.after[block][0].is_null();
        if change.changed(&format!("/{block}/0/datastore_id")) {
            moves = true;
            change.effects.words.push(format!("powers off to move {slot}"));
            continue;
        }
        // For any other change of the block, the provider makes a new volume.
        let fate = if is_removed { "is given up" } else { "is made anew" };
        change.effects.losses.push(format!("the {what} {fate}: {keys}"));
        change.effects.words.push(format!("LOSES ITS {}", what.to_uppercase()));
        match block {
            "tpm_state" if is_removed && change.before["protection"] == true => {
                change.block("Proxmox's protection keeps its TPM".into(), UNPROTECT)
            }
            // Of a clone, the provider just stops reading it.
            "efi_disk" if is_removed && change.before["clone"][0].is_null() => change.block(
                "the provider can't remove its EFI disk, and would restart it at every run".into(),
                "if its boot entries and keys are not needed, first detach efidisk0 in Proxmox",
            ),
            _ => {}
        }
    }
    moves
}
