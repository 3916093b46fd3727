//! Signals ask the run to stop, and do no more however often they come: the core passes one SIGINT on.

use baobab_core::Interrupt;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

/// Listens from the moment it returns. `tell` is called after each signal.
pub fn watch(runtime: &Runtime, interrupt: Interrupt, tell: impl Fn() + Clone + Send + 'static) -> std::io::Result<()> {
    let _entered = runtime.enter();
    let hangup = Some(SignalKind::hangup()).filter(|kind| !is_ignored(*kind));
    for kind in [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup) {
        let (mut signals, interrupt, tell) = (signal(kind)?, interrupt.clone(), tell.clone());
        runtime.spawn(async move {
            while signals.recv().await.is_some() {
                interrupt.raise(kind == SignalKind::interrupt());
                // A full pipe would block the worker, which also drives the core's timers.
                tokio::task::spawn_blocking(tell.clone());
            }
        });
    }
    Ok(())
}

/// `nohup` ignores SIGHUP for us, and listening for it would undo that.
fn is_ignored(kind: SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (kind.as_raw_value() - 1)) != 0)
}
