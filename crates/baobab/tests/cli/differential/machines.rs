//! The machines of one lab, each an sshd in its network namespace, and the controller's side of SSH.
//!
//! | address            | is                                                             |
//! |--------------------|----------------------------------------------------------------|
//! | 10.99.0.1 to .3    | a machine, on ports 22 and 2222                                |
//! | 10.99.0.8 and .9   | a jump host, to which `inner.lan` is 10.99.0.1 and 10.99.0.2   |
//!
//! Each takes the keys `~/.ssh/id_ed25519` and `~/other`, for the users `me`, `alice` and `bob`. From `carol` it takes
//! only the password `letmein`. All are the account that runs the tests, by a passwd file that only these programs
//! see. It also moves `~/.ssh` into the lab.

use nix::unistd::{getegid, geteuid};

use crate::harness::{Call, Lab, Process};

const MACHINES: [(&str, Option<&str>); 5] = [
    ("10.99.0.1", None),
    ("10.99.0.2", None),
    ("10.99.0.3", None),
    ("10.99.0.8", Some("10.99.0.1")),
    ("10.99.0.9", Some("10.99.0.2")),
];

/// Only the first word and the values come from Ansible. A client may send SEEN.
const RECORD: &str = r#"name=$1; shift
set -- "$*${SEEN:+ $SEEN}" ${SSH_CONNECTION-}
echo "$name ${4:-local}${5:+:$5} ${LOGNAME:-me} ${KEY:-none}: $1" >> "$HOME/record""#;

/// Asks as sudo does, and leaves the answer in TYPED. The real one would need accounts with passwords.
const SUDO: &str = r#"while [ "${1#-}" != "$1" ]; do
  case $1 in -p) printf %s "$2"; read -r TYPED; echo; shift ;; -u) shift ;; esac
  shift
done
TYPED=$TYPED exec "$@""#;

/// Ansible 2.14 gives ssh a password through this program, as `sshpass -dFD ssh …`.
const SSHPASS: &str = r#"[ $# -gt 0 ] || exit 0
[ -z "${TOLD-}" ] || { echo "$TOLD"; exit; }
TOLD=$(head -n 1 "/dev/fd/${1#-d}"); shift
TOLD=$TOLD SSH_ASKPASS=$0 SSH_ASKPASS_REQUIRE=force exec "$@""#;
const CAROLS_HASH: &str =
    "$6$lab$/YHAxYZ8PLT79.uuyRI90J1uSViKp4h2M/KGGx5plf5H6fEzGiT9U93ZsHE0adKFEtILtHlZkpNj2A0PXdBXZ0";

/// They run until they are dropped.
pub fn start(lab: &Lab) -> Vec<Process> {
    let (home, uid, gid) = (lab.home.display(), geteuid(), getegid());
    let users = [("me", "*"), ("alice", "*"), ("bob", "*"), ("carol", CAROLS_HASH)];
    let users = users.map(|(user, hash)| format!("{user}:{hash}:{uid}:{gid}::{home}:/bin/sh\n"));
    lab.write("../home/passwd", users.concat() + &std::fs::read_to_string("/etc/passwd").unwrap());
    lab.script("../home/bin/record", RECORD).script("../home/bin/sudo", SUDO).script("../home/bin/sshpass", SSHPASS);
    lab.write("../home/.ssh/known_hosts", "");
    for (name, file) in [("usual", ".ssh/id_ed25519"), ("other", "other")] {
        lab.append("../home/authorized", &format!("environment=\"KEY={name}\" {}", keygen(lab, file)));
    }
    let mut servers: Vec<Process> = MACHINES.iter().map(|(address, inner)| sshd(lab, address, *inner)).collect();
    servers.iter_mut().for_each(|server| server.wait_for("Server listening"));
    servers
}

/// Makes a key in the home folder, and gives its public half.
pub fn keygen(lab: &Lab, file: &str) -> String {
    lab.program("ssh-keygen -q -t ed25519 -N '' -f").arg(lab.home.join(file)).run().ok();
    lab.read(&format!("../home/{file}.pub"))
}

fn sshd(lab: &Lab, address: &str, inner: Option<&str>) -> Process {
    let home = lab.home.display();
    lab.add_address(address);
    lab.append("../home/.ssh/known_hosts", &format!("* {}", keygen(lab, address)));
    lab.write(
        &format!("../home/{address}.hosts"),
        inner.map(|inner| format!("{inner} inner.lan\n")).unwrap_or_default(),
    );
    lab.write(
        &format!("../home/{address}.conf"),
        format!(
            "ListenAddress {address}:22\nListenAddress {address}:2222\nHostKey {home}/{address}\n\
             AuthorizedKeysFile {home}/authorized\nPermitUserEnvironment KEY\nAcceptEnv SEEN\n\
             SetEnv PATH={home}/bin:/usr/bin:/bin\nSubsystem sftp internal-sftp\nStrictModes no\nPidFile none\n\
             PermitRootLogin yes\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n\
             Match User carol\nPasswordAuthentication yes\nPubkeyAuthentication no\n"
        ),
    );
    let start = format!(r#"exec "$(command -v sshd)" -D -e -f ~/{address}.conf"#);
    with_accounts(lab, &format!("mount --bind ~/{address}.hosts /etc/hosts && {start}")).spawn()
}

/// A shell script that sees the lab's accounts. Further arguments are its `$0`, `$1` and so on.
pub fn with_accounts<'a>(lab: &'a Lab, script: &str) -> Call<'a> {
    lab.with_own_mounts(&format!("mount --bind ~/passwd /etc/passwd || exit\n{script}"))
}

/// `NAME ADDRESS:PORT USER KEY: VALUES`, in the order of their coming.
pub fn recorded(lab: &Lab) -> Vec<String> {
    std::fs::read_to_string(lab.home.join("record")).unwrap_or_default().lines().map(Into::into).collect()
}
