//! The wish that a run should stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};

/// Stops a command gracefully: running tools get one SIGINT and all the time they need.
#[derive(Debug, Clone, Default)]
pub struct Interrupt {
    token: CancellationToken,
    ctrl_c: Arc<AtomicBool>,
}

impl Interrupt {
    /// `ctrl_c` says that the whole foreground process group has been signalled already.
    pub fn raise(&self, ctrl_c: bool) {
        self.ctrl_c.fetch_or(ctrl_c, Ordering::SeqCst);
        self.token.cancel();
    }

    pub(crate) fn was_ctrl_c(&self) -> bool {
        self.ctrl_c.load(Ordering::SeqCst)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.token.is_cancelled() { Err(Error::interrupted()) } else { Ok(()) }
    }

    pub(crate) async fn raised(&self) {
        self.token.cancelled().await;
    }
}
