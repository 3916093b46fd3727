//! Questions on the terminal. The answer is polled for, so that giving up leaves no reader behind to take
//! what is typed next.

use std::io::{IsTerminal, stderr, stdin};
use std::os::fd::AsFd;
use std::time::Duration;

use baobab_core::Question;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{FlushArg, LocalFlags, SetArg, Termios, tcflush, tcgetattr, tcsetattr};

use super::text::{BOLD, hang, paint};
use super::{Screen, Stream};

pub fn is_possible() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}

/// Puts the terminal back as it was, also when the question is dropped unanswered.
struct Asking<'a> {
    screen: &'a Screen,
    modes: Option<Termios>,
    /// Whether the terminal has shown the Enter key.
    line_ended: bool,
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        if let Some(modes) = &self.modes {
            tcsetattr(stdin(), SetArg::TCSANOW, modes).ok();
        }
        if !self.line_ended {
            self.screen.raw(Stream::Err, "\n");
        }
        self.screen.hold(false);
    }
}

/// The end of input is an empty answer, which consents to nothing.
pub async fn ask(screen: &Screen, question: &Question) -> String {
    screen.hold(true);
    let modes = tcgetattr(stdin()).ok().filter(|_| question.secret);
    let mut asking = Asking { screen, modes, line_ended: false };
    if let Some(mut hidden) = asking.modes.clone() {
        hidden.local_flags.remove(LocalFlags::ECHO);
        tcsetattr(stdin(), SetArg::TCSANOW, &hidden).ok();
    }
    // What was typed before the question was on the screen is no answer to it.
    tcflush(stdin(), FlushArg::TCIFLUSH).ok();
    let text: String = question.text.lines().map(|line| hang("", line, Stream::Err.width())).collect();
    screen.paragraph(Stream::Err, &format!("{} ", paint(BOLD, text.trim_end())));

    let line = read_line().await;
    asking.line_ended = line.ends_with(b"\n") && !question.secret;
    let line = line.strip_suffix(b"\n").unwrap_or_default();
    String::from_utf8_lossy(line).trim_end_matches('\r').into()
}

async fn read_line() -> Vec<u8> {
    let (input, mut line, mut chunk) = (stdin(), Vec::new(), [0; 1024]);
    while !line.ends_with(b"\n") {
        if !matches!(poll(&mut [PollFd::new(input.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO), Ok(1..)) {
            tokio::time::sleep(Duration::from_millis(25)).await;
            continue;
        }
        match nix::unistd::read(&input, &mut chunk) {
            Err(Errno::EAGAIN | Errno::EINTR) => {}
            Ok(0) | Err(_) => break,
            Ok(count) => line.extend(&chunk[..count]),
        }
    }
    line
}
