//! `upgrade`.

use crate::config::Lab;
use crate::error::{Result, problem};
use crate::reporter::Reporter;
use crate::request::Options;

pub async fn upgrade(_: &Lab, _: &Options, _: &Reporter<'_>) -> Result<()> {
    Err(problem("upgrade is not built yet").into())
}
