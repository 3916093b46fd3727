//! A lab moves to another machine.
