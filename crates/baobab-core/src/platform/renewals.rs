//! A new system disk beside the data disks, on any platform. Each of its steps can be repeated after a cut.

use crate::error::Result;
use crate::event::{Problem, Verdict};
use crate::plan::Permit;
use crate::plan::disks::Renew;

#[async_trait::async_trait(?Send)]
pub(super) trait Renewer {
    async fn examine(&self, renew: &mut Renew) -> Result<Vec<(Verdict, Problem)>>;

    async fn set_aside(&self, renew: &Renew) -> Result<()>;

    async fn renew_system(&self, renew: &Renew) -> Result<()>;

    async fn put_back(&self, renew: &Renew) -> Result<()>;

    async fn discard_old(&self, _: &Renew) -> Result<()> {
        Ok(())
    }
}

pub struct Renewals<'p>(pub(super) &'p dyn Renewer);

impl Renewals<'_> {
    /// Fills in the data disks and the record. A finding that has failed stands in its way.
    pub async fn examine(&self, renew: &mut Renew) -> Result<Vec<(Verdict, Problem)>> {
        self.0.examine(renew).await
    }

    /// Stops the guest, and gets its data out of harm's way.
    pub async fn set_aside(&self, permit: &Permit<'_, Renew>) -> Result<()> {
        self.0.set_aside(permit).await
    }

    pub async fn renew_system(&self, permit: &Permit<'_, Renew>) -> Result<()> {
        self.0.renew_system(permit).await
    }

    /// Gives the guest its data again, and starts it.
    pub async fn put_back(&self, permit: &Permit<'_, Renew>) -> Result<()> {
        self.0.put_back(permit).await
    }

    /// Frees the old system disk, where that is still there.
    pub async fn discard_old(&self, permit: &Permit<'_, Renew>) -> Result<()> {
        self.0.discard_old(permit).await
    }
}
