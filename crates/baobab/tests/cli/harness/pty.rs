//! A program on a terminal, with a test at the keyboard.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;

use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::termios::{LocalFlags, tcgetattr};

use super::call::Running;
use super::{Call, Run, eventually};

#[must_use]
pub struct Pty {
    running: Running,
    shown: String,
    /// None once the terminal has been closed.
    keyboard: Option<PtyMaster>,
    seen: Vec<u8>,
    /// How much of `seen` earlier expectations have used up.
    used: usize,
}

impl Pty {
    pub(super) fn start(call: &Call<'_>) -> Self {
        // `openpty` can't close on exec, and another test's child would keep the terminal from hanging up.
        let keyboard = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
        let name = grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).and_then(|()| ptsname_r(&keyboard)).unwrap();
        let open =
            |()| File::options().read(true).write(true).custom_flags(OFlag::O_NOCTTY.bits()).open(&name).unwrap();
        let [sized, input, out, err] = [(); 4].map(open);
        assert!(Command::new("stty").args(["rows", "24", "cols", "80"]).stdin(sized).status().unwrap().success());
        let child = call.command(&["--ctty"]).stdin(input).stdout(out).stderr(err).spawn().unwrap();
        Self { running: Running(child), shown: call.shown(), keyboard: Some(keyboard), seen: Vec::new(), used: 0 }
    }

    fn listen(&mut self) {
        let Some(terminal) = &mut self.keyboard else { return };
        let mut chunk = [0; 4096];
        while poll(&mut [PollFd::new(terminal.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1) {
            let Ok(count @ 1..) = terminal.read(&mut chunk) else { break };
            self.seen.extend(&chunk[..count]);
        }
    }

    /// Everything that reached the terminal, escapes included.
    pub fn raw(&mut self) -> String {
        self.listen();
        String::from_utf8_lossy(&self.seen).into()
    }

    /// Waits for `text` to come after whatever was expected last. Colours and line breaks are passed over.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        let flat = |text: &str| console::strip_ansi_codes(text).split_whitespace().collect::<Vec<_>>().join(" ");
        let mut found = None;
        eventually(|| {
            let ended = self.running.code().is_some();
            found = flat(&self.raw()).get(self.used..).and_then(|fresh| fresh.find(&flat(text)));
            found.is_some() || ended
        });
        let Some(at) = found else { panic!("the terminal never showed {text:?}\n{}", self.so_far()) };
        self.used += at + flat(text).len();
        self
    }

    /// Types keys: `"\x03"` is Ctrl-C and `"\x04"` is Ctrl-D.
    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for `question`, then types `answer` and Enter.
    #[track_caller]
    pub fn answer(&mut self, question: &str, answer: &str) -> &mut Self {
        self.expect(question).press(&format!("{answer}\n"))
    }

    pub fn echoes(&self) -> bool {
        tcgetattr(self.keyboard.as_ref().unwrap()).unwrap().local_flags.contains(LocalFlags::ECHO)
    }

    /// Closes the terminal's window.
    pub fn hang_up(&mut self) -> &mut Self {
        self.listen();
        self.keyboard = None;
        self
    }

    /// `stdout` is what the screen and its scrollback now show, without colours.
    pub fn so_far(&mut self) -> Run {
        let code = self.running.code().unwrap_or(-1);
        Run { command: self.shown.clone(), code, stdout: screen(&self.raw()), stderr: String::new() }
    }

    #[track_caller]
    pub fn wait(&mut self) -> Run {
        let ended = eventually(|| {
            self.listen();
            self.running.code().is_some()
        });
        assert!(ended, "it never ended\n{}", self.so_far());
        self.so_far()
    }
}

/// Knows the one way in which baobab erases: so many lines up, then everything below.
fn screen(raw: &str) -> String {
    let (eraser, mut shown, mut from) = (regex::Regex::new(r"\r\x1b\[(\d+)A\x1b\[J").unwrap(), String::new(), 0);
    for found in eraser.captures_iter(raw) {
        shown += &raw[from..found.get_match().start()];
        let kept = shown.rmatch_indices('\n').nth(found[1].parse().unwrap()).map_or(0, |(at, _)| at + 1);
        shown.truncate(kept);
        from = found.get_match().end();
    }
    console::strip_ansi_codes(&(shown + &raw[from..])).replace('\r', "")
}
