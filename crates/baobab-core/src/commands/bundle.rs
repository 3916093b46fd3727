//! `bundle create` and `bundle restore`.

use std::path::{Path, PathBuf};

use crate::bundle;
use crate::config::Lab;
use crate::error::Result;
use crate::reporter::Reporter;
use crate::request::Options;

pub async fn create(lab: &Lab, file: &Path, options: &Options, reporter: &Reporter<'_>) -> Result<()> {
    let recipients = bundle::recipients(&options.recipients, |typed| options.path(typed))?;
    bundle::create(lab, &options.path(file)?, recipients, reporter).await
}

pub async fn restore(lab: &Lab, file: &Path, options: &Options, reporter: &Reporter<'_>) -> Result<()> {
    let identities: Vec<PathBuf> = options.identities.iter().map(|typed| options.path(typed)).collect::<Result<_>>()?;
    let bundle = bundle::open(&options.path(file)?, &identities, reporter).await?;
    if options.check {
        bundle::check(lab, bundle, reporter).await
    } else {
        bundle::restore(lab, bundle, reporter).await
    }
}
