//! `upgrade`.

use crate::config::Lab;
use crate::error::Result;
use crate::reporter::Reporter;
use crate::request::Options;
use crate::scaffold::upgrade;
use crate::store::lock::Lock;
use crate::store::{self, runs};

pub async fn upgrade(lab: &Lab, options: &Options, reporter: &Reporter<'_>) -> Result<()> {
    if options.check {
        return upgrade::check(lab, reporter).await;
    }
    // A run that is at work would go on with files of two releases.
    let (holder, mut locks) = (format!("upgrade by {}, process {}", runs::who(), std::process::id()), Vec::new());
    for env in lab.names() {
        let home = store::env_dir(lab, &env);
        if home.is_dir() {
            locks.push(Lock::take(&home, &env, &holder)?);
        }
    }
    upgrade::carry_out(lab, reporter).await
}
