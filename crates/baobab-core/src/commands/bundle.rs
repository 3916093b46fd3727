//! `bundle create` and `bundle restore`.

use std::path::Path;

use crate::config::Lab;
use crate::error::{Result, problem};
use crate::reporter::Reporter;
use crate::request::Options;

pub async fn create(_: &Lab, _: &Path, _: &Options, _: &Reporter<'_>) -> Result<()> {
    Err(problem("bundles are not built yet").into())
}

pub async fn restore(_: &Lab, _: &Path, _: &Options, _: &Reporter<'_>) -> Result<()> {
    Err(problem("bundles are not built yet").into())
}
