//! What `patch` would do, and what `exec` did.

use baobab_core::event::{Package, Patch, Ran, Reboot};

use super::text::{self, BOLD, DIM, GREEN, PLAIN, RED, YELLOW, clean, hang_styled, pad, paint};

/// With more packages than this, a host's list has their names alone.
const MOST_VERSIONS: usize = 8;

fn package(package: &Package, with_versions: bool) -> String {
    match (&package.from, &package.to) {
        (_, None) => format!("{} (REMOVED)", package.name),
        (None, _) => format!("{} (new)", package.name),
        (Some(from), Some(to)) if with_versions => format!("{} {from} → {to}", package.name),
        _ => package.name.clone(),
    }
}

fn headline(patch: &Patch) -> String {
    let security = patch.packages.iter().filter(|package| package.security).count();
    let mut parts = vec![match patch.packages.len() {
        0 => "up to date".to_string(),
        1 => "1 package".into(),
        number => format!("{number} packages"),
    }];
    if security > 0 {
        parts.push(format!("{security} for security"));
    }
    if patch.unfinished {
        parts.push("an earlier upgrade is finished first".into());
    }
    match patch.reboot {
        Reboot::Due => parts.push("reboots".into()),
        Reboot::IfNeeded => parts.push("reboots if it then needs to".into()),
        Reboot::Withheld => parts.push("needs a reboot, and gets none".into()),
        _ => {}
    }
    parts.join(", ")
}

pub fn patch_lines(patches: &[Patch], room: usize) -> String {
    let names = patches.iter().map(|patch| text::width(&clean(&patch.host))).max().unwrap_or(0).min(room / 3) + 3;
    let (mut lines, under) = (String::new(), " ".repeat(names));
    for patch in patches {
        let is_idle = patch.packages.is_empty() && !patch.unfinished && patch.reboot == Reboot::No;
        let head = pad(&format!("{} ", clean(&patch.host)), names);
        lines += &hang_styled(&head, if is_idle { DIM } else { YELLOW }, &headline(patch), room);
        let with_versions = patch.packages.len() <= MOST_VERSIONS;
        let mut packages: Vec<String> = patch.packages.iter().map(|one| package(one, with_versions)).collect();
        if !with_versions {
            packages = vec![packages.join(", ")];
        }
        lines.extend(packages.iter().map(|line| hang_styled(&under, PLAIN, line, room)));
        if !patch.kept_back.is_empty() {
            lines += &hang_styled(&under, DIM, &format!("kept back: {}", patch.kept_back.join(", ")), room);
        }
    }
    lines
}

pub fn ran_header(ran: &Ran) -> String {
    let end = match (ran.exit_code, &ran.obstacle) {
        (Some(code), _) => paint(if code == 0 { GREEN } else { RED }, &format!("exit code {code}")),
        (None, why) => paint(RED, &format!("not reached: {}", clean(why.as_deref().unwrap_or_default()))),
    };
    format!("{} {end}\n", paint(BOLD, &format!("{}:", clean(&ran.host))))
}
