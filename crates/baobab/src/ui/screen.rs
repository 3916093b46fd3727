//! The only place that writes. It keeps the live lines below everything else, and never panics: a stream
//! that breaks stops the run, as a signal would.

use std::io::IsTerminal;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use baobab_core::Interrupt;
use baobab_core::event::Event;
use console::Term;
use nix::errno::Errno;
use nix::sys::termios::{LocalFlags, tcgetattr};

use super::live::Board;

const FRAME: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

impl Stream {
    /// Where to wrap. A pipe gets whole lines, unless `COLUMNS` is set.
    pub fn width(self) -> usize {
        let term = if self == Self::Out { Term::stdout() } else { Term::stderr() };
        let columns = term.size_checked().map(|(_, columns)| columns);
        columns.or_else(|| std::env::var("COLUMNS").ok()?.parse().ok()).unwrap_or(u16::MAX).max(20).into()
    }

    fn is_terminal(self) -> bool {
        if self == Self::Out { std::io::stdout().is_terminal() } else { std::io::stderr().is_terminal() }
    }

    fn colours(self, text: &str) -> std::borrow::Cow<'_, str> {
        let wanted = if self == Self::Out { console::colors_enabled() } else { console::colors_enabled_stderr() };
        if wanted || !text.contains('\x1b') { text.into() } else { console::strip_ansi_codes(text) }
    }

    fn write(self, mut bytes: &[u8]) -> Result<(), Errno> {
        while !bytes.is_empty() {
            let written = match self {
                Self::Out => nix::unistd::write(std::io::stdout(), bytes),
                Self::Err => nix::unistd::write(std::io::stderr(), bytes),
            };
            match written {
                Ok(count) => bytes = &bytes[count..],
                // ssh, for one, can leave a shared stream non-blocking.
                Err(Errno::EAGAIN | Errno::EINTR) => std::thread::sleep(Duration::from_millis(5)),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

#[derive(Clone)]
pub struct Screen(Arc<Mutex<Inner>>);

#[derive(Default)]
struct Inner {
    interrupt: Interrupt,
    broken: [Option<Errno>; 2],
    /// Whether the streams reach the same reader, and so share their blank lines.
    shared: bool,
    /// Per stream, whether the last line written had text.
    wants_gap: [bool; 2],
    /// Per stream, whether the last thing written was a paragraph.
    after_paragraph: [bool; 2],
    board: Option<Board>,
    /// How many live lines are on the terminal.
    drawn: usize,
    held: bool,
}

impl Inner {
    fn write(&mut self, stream: Stream, text: &str) {
        if self.broken[stream as usize].is_none()
            && let Err(error) = stream.write(text.as_bytes())
        {
            self.broken[stream as usize] = Some(error);
            self.interrupt.raise(false);
        }
    }

    fn eraser(&mut self) -> String {
        match std::mem::take(&mut self.drawn) {
            0 => String::new(),
            lines => format!("\r\x1b[{lines}A\x1b[J"),
        }
    }

    fn erase(&mut self) {
        let eraser = self.eraser();
        self.write(Stream::Err, &eraser);
    }

    fn say(&mut self, stream: Stream, text: &str, paragraph: bool) {
        if text.is_empty() {
            return;
        }
        self.erase();
        let place = if self.shared { 0 } else { stream as usize };
        let after_paragraph = std::mem::replace(&mut self.after_paragraph[place], paragraph);
        // Lines that follow a paragraph on standard output are more of it.
        let apart = paragraph || (after_paragraph && stream == Stream::Err);
        if std::mem::replace(&mut self.wants_gap[place], !text.ends_with("\n\n")) && apart {
            self.write(stream, "\n");
        }
        self.write(stream, &stream.colours(text));
    }

    fn draw(&mut self) {
        let Some(board) = self.board.as_mut().filter(|_| !self.held) else { return };
        // Without echo, a child such as a password manager is asking something below our lines.
        if tcgetattr(std::io::stderr()).is_ok_and(|modes| !modes.local_flags.contains(LocalFlags::ECHO)) {
            self.drawn = 0;
            return;
        }
        let (rows, columns) = Term::stderr().size();
        let mut lines = board.lines(columns.into(), rows.into());
        if !lines.is_empty() && self.after_paragraph[if self.shared { 0 } else { Stream::Err as usize }] {
            lines.insert(0, String::new());
        }
        let frame: String = lines.iter().map(|line| Stream::Err.colours(line).into_owned() + "\n").collect();
        let frame = self.eraser() + &frame;
        self.drawn = lines.len();
        self.write(Stream::Err, &frame);
    }
}

impl Screen {
    pub fn new(interrupt: Interrupt) -> Self {
        let shared = Stream::Out.is_terminal() && Stream::Err.is_terminal();
        Self(Arc::new(Mutex::new(Inner { interrupt, shared, ..Inner::default() })))
    }

    fn inner(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Writes styled lines, whose styles are dropped where the stream takes no colours.
    pub fn say(&self, stream: Stream, text: &str) {
        self.inner().say(stream, text, false);
    }

    /// As `say`, set off by blank lines from what else is written.
    pub fn paragraph(&self, stream: Stream, text: &str) {
        self.inner().say(stream, text, true);
    }

    pub fn raw(&self, stream: Stream, text: &str) {
        self.inner().write(stream, text);
    }

    /// Why results were lost, unless it is only that their reader had seen enough.
    pub fn lost_output(&self) -> Option<std::io::Error> {
        let error = self.inner().broken[Stream::Out as usize]?;
        (![Errno::EPIPE, Errno::EIO].contains(&error)).then(|| error.into())
    }

    /// Starts drawing live progress, if standard error is a terminal that can show it.
    pub fn go_live(&self) -> bool {
        if !Stream::Err.is_terminal() || std::env::var("TERM").is_ok_and(|term| term == "dumb") {
            return false;
        }
        self.inner().board = Some(Board::default());
        let screen = self.clone();
        std::thread::spawn(move || {
            while screen.inner().board.is_some() {
                std::thread::sleep(FRAME);
                screen.inner().draw();
            }
        });
        true
    }

    /// Takes a step's or a host's news. Drawing waits for the next frame, however much news there is.
    /// A step that ends leaves its lines behind only if it is `lasting`.
    pub fn advance(&self, event: &Event, lasting: bool) {
        let mut inner = self.inner();
        let finished = inner.board.as_mut().and_then(|board| board.hear(event, Stream::Err.width()));
        inner.say(Stream::Err, &finished.filter(|_| lasting).unwrap_or_default(), false);
    }

    /// Takes the live lines away while a question is asked, or brings them back.
    pub fn hold(&self, held: bool) {
        let mut inner = self.inner();
        inner.erase();
        inner.held = held;
    }

    pub fn end_live(&self) {
        let mut inner = self.inner();
        inner.erase();
        inner.board = None;
    }
}
