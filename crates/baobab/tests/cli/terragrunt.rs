//! terragrunt
