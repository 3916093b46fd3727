//! The one plan, as text.

use std::collections::BTreeSet;

use baobab_core::event::{Action, Backup, Change, Loss, Plan, Playbook};
use console::Style;

use super::text::{self, BOLD, CYAN, DIM, GREEN, PLAIN, RED, YELLOW, clean, hang, hang_styled, pad, paint, typed};
use super::{chores, message};

const MARGIN: usize = 13;
const GAP: &str = "   ";
const MOST_NAMED: usize = 4;

pub fn sections(plan: &Plan) -> [(&'static str, &[Change]); 5] {
    let Plan { vms, resources, inventory, dns, edits, .. } = plan;
    [("VMs", vms), ("Resources", resources), ("Inventory", inventory), ("DNS", dns), ("Edited", edits)]
}

/// Its sign, its word and its colour.
pub fn action(action: Action) -> (&'static str, &'static str, Style) {
    match action {
        Action::Create => ("+", "create", GREEN),
        Action::Update => ("~", "update", YELLOW),
        Action::Replace => ("±", "replace", RED),
        Action::Delete => ("-", "delete", RED),
        Action::Start => ("^", "start", GREEN),
        Action::Import => ("<", "import", CYAN),
        Action::Move => (">", "move", CYAN),
        Action::Forget => ("/", "forget", YELLOW),
        Action::Restore => ("«", "restore", YELLOW),
        Action::Keep => ("=", "keep", DIM),
        _ => ("?", "unknown", CYAN),
    }
}

pub fn playbook_line(playbook: &Playbook) -> String {
    let file = playbook.file.as_ref().map_or(&*playbook.step, |file| file.rsplit('/').next().unwrap_or(file));
    let hosts = match playbook.hosts.len() {
        ..=MOST_NAMED => playbook.hosts.join(", "),
        count => format!("{count} hosts"),
    };
    match (&playbook.reason, hosts.is_empty()) {
        (Some(reason), true) => format!("{file}: {reason}"),
        (None, true) => format!("{file} on no host"),
        (Some(reason), false) => format!("{file} on {hosts}; {reason}"),
        (None, false) => format!("{file} on {hosts}"),
    }
}

pub fn render(plan: &Plan, allowed: &[String], width: usize) -> String {
    let mut page = format!("{}\n\n", paint(BOLD, &format!("Plan for {}", clean(&plan.env))));
    let room = width.saturating_sub(MARGIN);
    if let Some(patches) = &plan.patches {
        page += &titled("Packages", &chores::patch_lines(patches, room));
    } else if !plan.has_changes() {
        page += &hang("  ", "No change to VMs, inventory or DNS.", width);
    }
    for (title, changes) in sections(plan) {
        page += &titled(title, &change_lines(changes, room));
    }
    page += &titled("Backups", &backup_lines(&plan.backups, room));
    let outages = plan.outages.iter().map(|outage| hang_styled("", YELLOW, &outage.what, room));
    page += &titled("Outage", &outages.collect::<String>());
    let playbooks = plan.playbooks.iter().map(|playbook| {
        hang_styled("", if playbook.hosts.is_empty() { DIM } else { PLAIN }, &playbook_line(playbook), room)
    });
    page += &titled("Playbooks", &playbooks.collect::<String>());

    let notes: String = plan.notes.iter().map(|note| message::problem(message::NOTE, note, width)).collect();
    let losses: String = plan.losses.iter().map(|loss| loss_lines(loss, allowed, width)).collect();
    [notes, losses].iter().filter(|part| !part.is_empty()).fold(page, |page, part| page + "\n" + part)
}

pub fn left_out(backup: &Backup) -> Option<String> {
    (!backup.left_out.is_empty()).then(|| format!("BACKUPS LEAVE OUT {}", backup.left_out.join(", ")))
}

fn backup_lines(backups: &[Backup], room: usize) -> String {
    let names = backups.iter().map(|backup| text::width(&clean(&backup.name))).max().unwrap_or(0).min(room / 3);
    let mut lines = String::new();
    for backup in backups {
        let head = pad(&clean(&backup.name), names) + GAP;
        lines += &hang_styled(&head, if backup.storage.is_some() { PLAIN } else { YELLOW }, &backup.detail, room);
        lines.extend(left_out(backup).map(|words| hang_styled(&" ".repeat(names + GAP.len()), RED, &words, room)));
    }
    lines
}

fn loss_lines(loss: &Loss, allowed: &[String], width: usize) -> String {
    let given = allowed.iter().find(|given| **given == loss.name || Some(*given) == loss.address.as_ref());
    let consent = match given {
        Some(given) => format!("This is allowed by --allow-destroy {}", typed(given)),
        None => format!("This needs --allow-destroy {}", typed(&loss.name)),
    };
    hang_styled("", RED, &format!("{}.", loss.what), width) + &format!("  {}\n", paint(BOLD, &clean(&consent)))
}

fn titled(title: &str, lines: &str) -> String {
    let margin = |number| pad(&if number == 0 { format!("  {}", paint(BOLD, title)) } else { String::new() }, MARGIN);
    lines.lines().enumerate().map(|(number, line)| format!("{}{line}\n", margin(number))).collect()
}

/// A change's parts, cleaned and styled.
struct Row {
    sign: String,
    name: String,
    detail: String,
    effects: String,
}

impl Row {
    fn of(change: &Change) -> Self {
        let ((sign, _, colour), [quiet, alarm]) = (action(change.action), styles(change));
        let [name, detail] = [&change.name, &change.detail].map(|words| paint(quiet.clone(), &clean(words)));
        Self { sign: paint(colour, sign), name, detail, effects: paint(alarm, &clean(&change.effects.join(", "))) }
    }

    fn line(&self, names: usize, details: usize) -> String {
        let parts = [pad(&self.name, names), pad(&self.detail, details), self.effects.clone()];
        let parts: Vec<String> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        format!("{} {}", self.sign, parts.join(GAP)).trim_end().into()
    }
}

/// Of its name and detail, and of its effects.
fn styles(change: &Change) -> [Style; 2] {
    let loses_data = change.effects.iter().any(|effect| is_shouted(effect));
    [if change.action == Action::Keep { DIM } else { PLAIN }, if loses_data { RED } else { YELLOW }]
}

/// Names, details and effects each get a column. A row gives up its padding before it takes a second line.
fn change_lines(changes: &[Change], room: usize) -> String {
    let rows: Vec<Row> = changes.iter().map(Row::of).collect();
    let names = name_column(&rows, room);
    let with_effects = rows.iter().filter(|row| !row.effects.is_empty());
    let details = with_effects.map(|row| text::width(&row.detail)).filter(|detail| *detail <= 40).max().unwrap_or(0);
    let lines = |(row, change): (&Row, &Change)| {
        let mut tries =
            [(names, details), (names, 0), (0, 0)].into_iter().map(|(names, details)| row.line(names, details));
        tries
            .find(|line| text::width(line) <= room)
            .map_or_else(|| folded(row, change, names, room), |line| line + "\n")
    };
    rows.iter().zip(changes).map(lines).collect()
}

/// The narrowest column in which the most rows line up, so that one long name doesn't push out all others.
fn name_column(rows: &[Row], room: usize) -> usize {
    let span = |row: &Row| (text::width(&row.name), text::width(&row.line(0, 0)) - text::width(&row.name));
    let spans: Vec<(usize, usize)> = rows.iter().map(span).collect();
    let lined_up = |column: &usize| spans.iter().filter(|(name, rest)| name <= column && column + rest <= room).count();
    let columns: BTreeSet<usize> = spans.iter().map(|(name, _)| *name).collect();
    columns.into_iter().rev().max_by_key(lined_up).unwrap_or(0)
}

fn folded(row: &Row, change: &Change, names: usize, room: usize) -> String {
    const BELOW: &str = "    ";
    let ([quiet, alarm], head) = (styles(change), format!("{} {}{GAP}", row.sign, pad(&row.name, names)));
    let (under, mut lines) = match text::width(&head) <= room / 3 {
        true => (" ".repeat(text::width(&head)), hang_styled(&head, quiet, &change.detail, room)),
        false if change.detail.is_empty() => (BELOW.into(), format!("{}\n", head.trim_end())),
        false => (BELOW.into(), format!("{}\n{}", head.trim_end(), hang_styled(BELOW, quiet, &change.detail, room))),
    };
    if !change.effects.is_empty() {
        lines += &hang_styled(&under, alarm, &change.effects.join(", "), room);
    }
    lines
}

/// The core writes effects that lose data in capitals.
fn is_shouted(effect: &str) -> bool {
    effect
        .split(' ')
        .next()
        .is_some_and(|word| word.len() > 3 && word.chars().all(|letter| letter.is_ascii_uppercase()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn long_names_details_and_host_lists_fit_80_columns() {
        let change = |action, name, detail, effects: &[&str]| json!({ "action": action, "name": name, "detail": detail, "effects": effects });
        let hosts: Vec<String> = (0..1000).map(|number| format!("host{number}")).collect();
        let plan = json!({
            "env": "staging",
            "vms": [
                change("create", "app2", "10.20.0.22   2 cores, 4 GiB", &[]),
                change("update", "app1", "memory 2048 → 4096", &["reboots"]),
                change("replace", "db1", "node_name pve1 → pve2, datastore_id local-lvm → tank, cores 2 → 4", &["DISKS ARE LOST"]),
            ],
            "resources": [change("keep", "stack:data", "is kept", &[])],
            "dns": [
                change("create", "app2.staging.lab.example", "A 10.20.0.22", &[]),
                change("create", "git.staging.lab.example", "CNAME app2.staging.lab.example.", &[]),
                change("create", "monitoring-primary.staging.lab.example", "A 10.20.0.31", &[]),
                change("delete", "31.0.20.10.in-addr.arpa", "PTR monitoring-primary.staging.lab.example.", &[]),
            ],
            "playbooks": [{ "step": "site", "file": "playbooks/site.yml", "hosts": hosts }],
            "losses": [{ "name": "module.disk[\"a\"]", "what": "Deleting it loses whatever it holds" }],
            "inventory": [], "edits": [], "notes": [],
        });
        let shown = render(&serde_json::from_value(plan).unwrap(), &[], 80);
        assert!(shown.contains(&paint(DIM, "is kept")) && shown.contains(&paint(RED, "DISKS ARE LOST")));
        insta::assert_snapshot!(console::strip_ansi_codes(&shown));
    }
}
