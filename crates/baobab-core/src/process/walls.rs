//! What the [jail](super::jail) shows of this machine's files.
//!
//! All is read-only. That doesn't keep anyone from a socket, and a socket may lead out, as Docker's, D-Bus's, an agent's
//! and an open ssh connection's do. So the folders that usually hold sockets are empty, and any other socket is covered.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use crate::files;

const EMPTY: [&str; 3] = ["/run", "/tmp", "/var/tmp"];
/// In a home folder. Ansible writes to the last two.
const EMPTY_AT_HOME: [&str; 4] = [".ssh", ".gnupg", ".ansible/cp", ".ansible/tmp"];

pub struct Walls {
    pub writable: Vec<PathBuf>,
    pub short_folder: PathBuf,
    /// To be seen even if they lie in a folder that is empty inside.
    pub needed: Vec<PathBuf>,
    /// Stands in for `/etc/resolv.conf`.
    pub resolver: PathBuf,
}

#[derive(Default)]
struct Arguments(Vec<OsString>);

impl Arguments {
    fn add(&mut self, flag: &str, paths: &[&Path]) {
        self.0.push(flag.into());
        self.0.extend(paths.iter().map(Into::into));
    }
}

fn real(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> BTreeSet<PathBuf> {
    paths.into_iter().filter_map(|path| path.as_ref().canonicalize().ok()).collect()
}

/// ssh takes the account's home for its own, whatever `HOME` says, and inside the account is root's.
fn homes() -> BTreeSet<PathBuf> {
    let of = |uid| nix::unistd::User::from_uid(uid).ok().flatten().map(|user| user.dir);
    real([std::env::home_dir(), of(nix::unistd::geteuid()), of(nix::unistd::ROOT)].into_iter().flatten())
}

/// The kernel lists a socket by its first name, which ssh changes. So each listed socket's folder is searched.
fn sockets() -> Vec<PathBuf> {
    let listed = std::fs::read("/proc/net/unix").unwrap_or_default();
    let listed = String::from_utf8_lossy(&listed);
    let folders = listed.lines().filter_map(|line| Path::new(&line[line.find(" /")? + 1..]).parent());
    let is_socket = |path: &PathBuf| path.symlink_metadata().is_ok_and(|about| about.file_type().is_socket());
    real(folders).iter().flat_map(|folder| files::entries(folder)).filter(is_socket).collect()
}

/// What must be put back for `needed`. In a temporary folder, what it leads to tends to lie beside it.
fn put_back(needed: &Path, empty: &BTreeSet<PathBuf>) -> Option<PathBuf> {
    let folder = empty.iter().find(|folder| needed.starts_with(folder))?;
    let first = needed.strip_prefix(folder).ok()?.iter().next()?;
    Some(if folder.ends_with("tmp") { folder.join(first) } else { needed.into() })
}

impl Walls {
    /// For `bwrap`, which mounts in this order.
    pub(super) fn arguments(&self) -> Vec<OsString> {
        let (mut all, empty, homes) = (Arguments::default(), real(EMPTY), homes());
        all.add("--ro-bind", &["/".as_ref(), "/".as_ref()]);
        all.add("--dev", &["/dev".as_ref()]);
        all.add("--proc", &["/proc".as_ref()]);
        empty.iter().for_each(|folder| all.add("--tmpfs", &[folder]));

        let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
        let needed = real(self.needed.iter().chain(&homes).chain(&on_path));
        let back: BTreeSet<PathBuf> = needed.iter().filter_map(|needed| put_back(needed, &empty)).collect();
        back.iter().for_each(|path| all.add("--ro-bind", &[path, path]));

        let private = real(homes.iter().flat_map(|home| EMPTY_AT_HOME.map(|name| home.join(name))));
        let is_in = |folders: &BTreeSet<PathBuf>, path: &Path| folders.iter().any(|folder| path.starts_with(folder));
        let is_seen = |path: &PathBuf| {
            (!is_in(&empty, path) || is_in(&back, path)) && !is_in(&private, path) && !path.starts_with("/dev")
        };
        sockets().into_iter().filter(is_seen).for_each(|socket| all.add("--ro-bind", &["/dev/null".as_ref(), &socket]));

        // ssh's settings may name a way to a host that isn't there inside.
        private.iter().chain(&real(["/etc/ssh"])).for_each(|folder| all.add("--tmpfs", &[folder]));
        for ssh in real(homes.iter().map(|home| home.join(".ssh"))) {
            let public = files::entries(&ssh).into_iter().filter(|file| files::name_of(file).ends_with(".pub"));
            public.for_each(|file| all.add("--ro-bind-try", &[&file, &file]));
        }
        real(["/etc/resolv.conf"]).iter().for_each(|usual| all.add("--ro-bind", &[&self.resolver, usual]));
        real(self.writable.iter().chain([&self.short_folder])).iter().for_each(|path| all.add("--bind", &[path, path]));
        all.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_an_empty_folder_hides_is_put_back_and_never_that_folder_whole() {
        let empty = EMPTY.map(PathBuf::from).into();
        let table = [
            ("/home/a/lab", None),
            ("/tmp", None),
            ("/tmp/work/lab", Some("/tmp/work")),
            ("/var/tmp/lab", Some("/var/tmp/lab")),
            ("/run/media/a/stick/lab", Some("/run/media/a/stick/lab")),
        ];
        for (needed, back) in table {
            assert_eq!(put_back(needed.as_ref(), &empty), back.map(PathBuf::from), "{needed}");
        }
    }
}
