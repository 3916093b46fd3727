//! A network namespace, held by a shell that ends when the test does, however the test ends.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};

/// In an ordinary user's namespace only the holder has capabilities, so it adds the addresses.
const HOLDER: &str = r#"
    ip link set lo up && echo 0 > /proc/sys/net/ipv4/ip_unprivileged_port_start || exit
    echo 0
    while read -r address; do ip address replace "$address" dev lo; echo $?; done
"#;

pub struct Namespace {
    holder: Mutex<Child>,
    pid: u32,
}

impl Namespace {
    pub fn new(path: &str) -> Self {
        let user = if geteuid().is_root() { &[][..] } else { &["--user", "--map-current-user", "--keep-caps"] };
        let mut unshare = Command::new("unshare");
        unshare.env("PATH", path).args(user).args(["--net", "sh", "-c", HOLDER]);
        let mut holder = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("tests need unshare");
        assert!(succeeded(&mut holder), "tests need a network namespace: run as root, or allow user namespaces");
        Self { pid: holder.id(), holder: holder.into() }
    }

    /// The words before a command that is to run inside. None of them forks, so the pid is the command's.
    pub fn entry(&self) -> Vec<String> {
        let user = if geteuid().is_root() { &[][..] } else { &["--user", "--preserve-credentials"] };
        let words = ["nsenter", "--net", "--target"].map(String::from).into_iter().chain([self.pid.to_string()]);
        words.chain(user.iter().map(ToString::to_string)).collect()
    }

    pub fn add_address(&self, address: &str) {
        let mut holder = self.holder.lock().unwrap();
        writeln!(holder.stdin.as_mut().unwrap(), "{address}").unwrap();
        assert!(succeeded(&mut holder), "could not add the address {address}");
    }
}

fn succeeded(holder: &mut Child) -> bool {
    let mut line = String::new();
    BufReader::new(holder.stdout.as_mut().unwrap()).read_line(&mut line).is_ok() && line.trim() == "0"
}

fn namespace_of(pid: impl std::fmt::Display) -> Option<PathBuf> {
    std::fs::read_link(format!("/proc/{pid}/ns/net")).ok()
}

impl Drop for Namespace {
    /// Whatever is still inside, such as ssh's master, descends from what this test started.
    fn drop(&mut self) {
        if let Some(ours) = namespace_of(self.pid).filter(|ours| Some(ours) != namespace_of("self").as_ref()) {
            let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
            let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok());
            for pid in pids.filter(|pid| namespace_of(pid).as_ref() == Some(&ours)) {
                kill(Pid::from_raw(pid), Signal::SIGTERM).ok();
            }
        }
        if let Ok(holder) = self.holder.get_mut() {
            holder.wait().ok();
        }
    }
}
