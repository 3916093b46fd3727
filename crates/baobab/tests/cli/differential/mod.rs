//! Ansible is the judge of Ansible: each row is a lab that plain `ansible-playbook` and baobab both run, against
//! real sshd, and the machines must record the same of both.
//!
//! `make test-ansible` runs the rows on the oldest and the newest ansible-core. BAOBAB_TEST_ANSIBLE names the folder
//! of the programs; without it, they are those of the other tests. `make test` runs only the rows marked `always`.
//!
//! Write a row by what plain Ansible does. In a row's text, `RECORD` is the task that has the machine record who
//! reached it and the variable `v`, and `@LAB@` is the lab's root.

macro_rules! rows {
    () => {};
    (always $name:ident: $row:expr; $($rest:tt)*) => {
        #[test]
        fn $name() {
            $row.compare();
        }
        rows! { $($rest)* }
    };
    ($name:ident: $row:expr; $($rest:tt)*) => {
        #[test]
        #[ignore = "make test-ansible runs it"]
        fn $name() {
            $row.compare();
        }
        rows! { $($rest)* }
    };
}

mod changed;
mod connections;
mod inventories;
mod machines;
mod passwords;
mod plays;
mod row;
mod variables;

use row::Row;
