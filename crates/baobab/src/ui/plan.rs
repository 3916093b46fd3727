//! The one plan, as text.

use baobab_core::event::{Action, Change, Plan, Playbook};
use console::Style;

use super::message;
use super::text::{self, BOLD, CYAN, DIM, GREEN, PLAIN, RED, YELLOW, clean, hang, hang_styled, pad, paint, typed};

const MARGIN: usize = 13;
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

/// Each name that consents to a loss, with all that it covers.
pub fn losses(plan: &Plan) -> Vec<(&str, String)> {
    let mut named: Vec<(&str, String)> = Vec::new();
    for loss in &plan.losses {
        match named.iter_mut().find(|(name, _)| *name == loss.name) {
            Some((_, what)) => *what += &format!("; {}", loss.what),
            None => named.push((&loss.name, loss.what.clone())),
        }
    }
    named
}

pub fn render(plan: &Plan, allowed: &[String], width: usize) -> String {
    let mut page = format!("{}\n\n", paint(BOLD, &format!("Plan for {}", clean(&plan.env))));
    let room = width.saturating_sub(MARGIN);
    if !plan.has_changes() {
        page += &hang("  ", "No change to VMs, inventory or DNS.", width);
    }
    for (title, changes) in sections(plan) {
        page += &titled(title, &change_lines(changes, room));
    }
    let playbooks = plan.playbooks.iter().map(|playbook| {
        hang_styled("", if playbook.hosts.is_empty() { DIM } else { PLAIN }, &playbook_line(playbook), room)
    });
    page += &titled("Playbooks", &playbooks.collect::<String>());

    let notes: String = plan.notes.iter().map(|note| message::problem(message::NOTE, note, width)).collect();
    let losses: String = losses(plan).iter().map(|(name, what)| loss_line(name, what, allowed, width)).collect();
    [notes, losses].iter().filter(|part| !part.is_empty()).fold(page, |page, part| page + "\n" + part)
}

fn loss_line(name: &str, what: &str, allowed: &[String], width: usize) -> String {
    let verb = if allowed.iter().any(|given| given == name) { "is allowed by" } else { "needs" };
    let (what, flag) = (what.trim_end_matches('.'), clean(&format!("--allow-destroy {}", typed(name))));
    let whole = format!("{what}: this {verb} {flag}.");
    if text::width(&whole) <= width {
        return hang_styled("", RED, &whole, width);
    }
    hang_styled("", RED, &format!("{what}:"), width) + &paint(RED, &format!("  this {verb} {flag}")) + "\n"
}

fn titled(title: &str, lines: &str) -> String {
    let margin = |number| pad(&if number == 0 { format!("  {}", paint(BOLD, title)) } else { String::new() }, MARGIN);
    lines.lines().enumerate().map(|(number, line)| format!("{}{line}\n", margin(number))).collect()
}

/// Names, details and effects each get a column; what doesn't fit its column goes on a line below.
fn change_lines(changes: &[Change], room: usize) -> String {
    let names = changes.iter().map(|change| text::width(&clean(&change.name)));
    let names = names.filter(|name| *name <= (room * 3 / 5).min(48)).max().unwrap_or(0);
    let with_effects = changes.iter().filter(|change| !change.effects.is_empty());
    let details = with_effects.map(|change| text::width(&clean(&change.detail))).filter(|detail| *detail <= 40).max();
    let line = |change: &Change| {
        let (sign, _, colour) = action(change.action);
        let style = if change.action == Action::Keep { DIM } else { PLAIN };
        let (name, detail, effects) = (clean(&change.name), clean(&change.detail), clean(&change.effects.join(", ")));
        let head = format!("{} {}   ", paint(colour, sign), pad(&paint(style.clone(), &name), names));
        let alarm = if change.effects.iter().any(|effect| is_shouted(effect)) { RED } else { YELLOW };
        let tail = |columns| match effects.is_empty() {
            true => paint(style.clone(), &detail),
            false if columns == 0 && detail.is_empty() => paint(alarm.clone(), &effects),
            false => format!("{}   {}", pad(&paint(style.clone(), &detail), columns), paint(alarm.clone(), &effects)),
        };
        let mut whole = [details.unwrap_or(0), 0].into_iter().map(|columns| format!("{head}{}", tail(columns)));
        if let Some(line) = whole.find(|line| text::width(line.trim_end()) <= room) {
            return format!("{}\n", line.trim_end());
        }
        let beside = text::width(&head) <= room / 3;
        let under = " ".repeat(if beside { text::width(&head) } else { 4 });
        let mut lines = match beside {
            true => hang_styled(&head, style, &detail, room),
            false if detail.is_empty() => format!("{}\n", head.trim_end()),
            false => format!("{}\n{}", head.trim_end(), hang_styled(&under, style, &detail, room)),
        };
        if !effects.is_empty() {
            lines += &hang_styled(&under, alarm, &effects, room);
        }
        lines
    };
    changes.iter().map(line).collect()
}

/// The core writes effects that lose data in capitals.
pub fn is_shouted(effect: &str) -> bool {
    effect
        .split(' ')
        .next()
        .is_some_and(|word| word.len() > 3 && word.chars().all(|letter| letter.is_ascii_uppercase()))
}
