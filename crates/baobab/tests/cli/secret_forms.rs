//! secret_forms
