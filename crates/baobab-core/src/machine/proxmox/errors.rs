//! The errors of Proxmox, as the provider or its own API words them: what to do, and which may pass.

use crate::error::Error;

pub const ID_IS_TAKEN: &str = "already exists";

const WRONG_NAME: &str = "the certificate holds the node's name and the address that it had then: use one of those \
     in the endpoint, or renew it on the node with `pvecm updatecerts --force`";
const EXPIRED: &str = "check both clocks, or renew the certificate on the node with `pvecm updatecerts --force`";
const UNTRUSTED: &str = "copy /etc/pve/pve-root-ca.pem from a node, and name it in platform.ca_file";
const DEAD_NODE: &str = "a node of the cluster does not answer; bring it back, and run this again. Its guests are \
     not taken for lost, and `baobab deploy` and `baobab ssh` work without it";
pub const DEAD_ENDPOINT: &str =
    "check that the node at the endpoint is up, or point the endpoint at another of the cluster";
const ONLY_ROOT: &str =
    "no token may set that, whatever its privileges; set it in Proxmox as root@pam, and then the same here";

/// By words that an error holds. The first that fits counts.
const ADVICE: [(&[&str], &str); 20] = [
    (&["HTTP 401"], "Proxmox refused the token; check that it exists and has not expired"),
    (&["only allowed for root@pam", "only root can set", "Only root can pass"], ONLY_ROOT),
    (&["HTTP 403"], "the token lacks a privilege; `baobab doctor` lists what is missing"),
    (&["HTTP 595", "HTTP 596"], DEAD_NODE),
    (&["certificate is valid for", "doesn't contain any IP SANs", "not valid for name"], WRONG_NAME),
    (&["certificate has expired", "certificate expired", "certificate not valid yet"], EXPIRED),
    (&["certificate signed by unknown authority", "invalid peer certificate"], UNTRUSTED),
    (&["dial tcp"], DEAD_ENDPOINT),
    (
        &["no quorum"],
        "a cluster takes no change until more than half of its nodes are up; if the others are really off, as root on \
         one that is up: `pvecm expected N`, where N is the number that are up",
    ),
    (
        &["No such job"],
        "the backup job was deleted in Proxmox; once `baobab tf ENV -- state rm ADDRESS` has taken it out of the \
         state, `up` makes it anew",
    ),
    (
        &["config file already exists", "already exists on node"],
        "another guest has that VM id; choose another, or import it as `baobab plan` or `baobab drift` shows",
    ),
    (
        &["unable to find configuration file for VM", ".conf' does not exist"],
        "if that is the template, make it with the root in terraform/templates, or set template_node",
    ),
    (
        &["device mapping not found"],
        "give the mapping a device on that node, under Datacenter → Resource Mappings, or take it from the guest",
    ),
    (
        &["protected backups per guest is limited"],
        "baobab protects its backups from pruning: remove one with `baobab backup delete`, or as root on a node lift \
         the limit with `pvesm set STORAGE --max-protected-backups -1`",
    ),
    (&["No space left on device", "Disk quota exceeded"], "that storage is full; make room there, and run this again"),
    (&["is lower than current size"], "a clone's disk can't be smaller than its template's"),
    (
        &["snapshot feature is not available"],
        "one of its disks can't have snapshots, as a raw file or on thick LVM, or a bind mount; LVM-thin, ZFS, Ceph and qcow2 files can",
    ),
    (
        &["is not most recent snapshot"],
        "this storage rolls back only to the newest snapshot; `baobab snapshot delete` removes the newer ones",
    ),
    (
        &["VM is locked", "CT is locked", "can't lock file"],
        "wait for the task that holds it, such as a backup, and run this again",
    ),
    (
        &["failed to complete with exit code", "Proxmox's task failed"],
        "the task's whole log is in Proxmox, under the guest's Task History; mend the cause, and run this again",
    ),
];

pub fn advise(mut error: Error) -> Error {
    let said = error.words();
    let advice = ADVICE.iter().find(|(words, _)| words.iter().any(|words| said.contains(words)));
    if let (Some((_, advice)), Some(last)) = (advice, error.problems.last_mut()) {
        last.hint.get_or_insert_with(|| advice.to_string());
    }
    error
}

/// Proxmox's and Terraform's errors that a second try may get past.
const TRANSIENT: [&str; 6] = [
    "can't lock file",
    "got lock request timeout",
    "got no worker upid",
    "VM is locked",
    "CT is locked",
    "Saved plan is stale",
];
const PERMANENT: [&str; 9] = [
    "HTTP 401",
    "HTTP 403",
    "Parameter verification failed",
    ID_IS_TAKEN,
    "Cannot shrink",
    "is lower than current size",
    "protection mode enabled",
    "only root can set",
    "could not save its state",
];

/// `stumbles` are the errors that this very plan was expected to meet.
pub fn is_transient(error: &Error, stumbles: &[&str]) -> bool {
    let said = error.words();
    let mut permanent = PERMANENT.iter().filter(|words| !stumbles.contains(words));
    TRANSIENT.iter().chain(stumbles).any(|words| said.contains(words)) && !permanent.any(|words| said.contains(words))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::problem;

    #[test]
    fn an_error_may_pass_if_it_is_known_to_or_was_expected_and_nothing_permanent_came_with_it() {
        let taken = "unable to create VM 2021: config file already exists";
        let table = [
            ("VM is locked (backup)", &[][..], true),
            ("VM is locked (backup), HTTP 403", &[], false),
            ("CT is locked (backup)", &[], true),
            (taken, &[], false),
            (taken, &[ID_IS_TAKEN], true),
            ("already exists, HTTP 401", &[ID_IS_TAKEN], false),
            ("unsupported format 'qcow2'", &[], false),
        ];
        for (said, stumbles, expected) in table {
            assert_eq!(is_transient(&problem(said).into(), stumbles), expected, "{said} {stumbles:?}");
        }
    }

    #[test]
    fn what_only_root_may_do_is_not_blamed_on_a_privilege() {
        let said = "HTTP 403: Permission check failed (changing the hookscript is only allowed for root@pam)";
        assert_eq!(advise(problem(said).into()).problems[0].hint.as_deref(), Some(ONLY_ROOT));
    }

    #[test]
    fn a_certificate_that_is_out_of_date_or_for_another_name_is_not_blamed_on_the_ca() {
        let table = [
            ("x509: certificate has expired or is not yet valid", EXPIRED),
            ("invalid peer certificate: certificate expired: verification time", EXPIRED),
            ("x509: certificate is valid for pve1, not localhost", WRONG_NAME),
            ("invalid peer certificate: UnknownIssuer", UNTRUSTED),
        ];
        for (said, expected) in table {
            assert_eq!(advise(problem(said).into()).problems[0].hint.as_deref(), Some(expected));
        }
    }
}
