//! `adopt`.

use crate::error::{Result, problem};
use crate::session::Session;

pub async fn adopt(_: &Session<'_>, _: &[String]) -> Result<()> {
    Err(problem("adopt is not built yet").into())
}
