//! The plan as a pull request's comment. Users' text stays text: it makes no markup and mentions nobody.

use baobab_core::event::{Backup, Change, Event, Outcome, Plan, Problem};

use super::text::{self, clean, typed};
use super::{message, plan};

pub fn render(event: &Event) -> String {
    match event {
        Event::Plan(plan) => page(plan),
        Event::Finding(finding) => {
            let title = format!("{}, {}", escape(&finding.area), message::verdict(finding.verdict).0);
            notice(&title, &finding.problem)
        }
        Event::Text { text, .. } => fenced(&text::document(text)),
        Event::Summary(summary) if !matches!(summary.result, Outcome::Done | Outcome::Pending) => {
            let env = escape(summary.env.as_deref().unwrap_or_default());
            let problems = summary.problems.iter().map(|problem| format!("\n{}", notice("Error", problem)));
            format!("### The plan for {env} did not finish\n{}", problems.collect::<String>())
        }
        _ => String::new(),
    }
}

fn page(plan: &Plan) -> String {
    let mut parts = vec![format!("### Plan for {}\n", escape(&plan.env))];
    if !plan.has_changes() {
        parts.push("No change to VMs, inventory or DNS.\n".into());
    }
    for loss in &plan.losses {
        let flag = code(&format!("--allow-destroy {}", typed(&loss.name)));
        parts.push(format!("> **{}.** This needs {flag}.\n", escape(&loss.what)));
    }
    parts.extend(plan.outages.iter().map(|outage| format!("> **Outage.** {}.\n", escape(&outage.what))));
    for (title, changes) in plan::sections(plan).into_iter().filter(|(_, changes)| !changes.is_empty()) {
        let rows: String = changes.iter().map(row).collect();
        parts.push(format!("#### {title}\n\n| action | name | details |\n|---|---|---|\n{rows}"));
    }
    if !plan.backups.is_empty() {
        let item = |backup: &Backup| {
            let left_out = plan::left_out(backup).map(|words| format!("; **{}**", escape(&words)));
            format!("- {}: {}{}\n", code(&backup.name), escape(&backup.detail), left_out.unwrap_or_default())
        };
        parts.push(format!("#### Backups\n\n{}", plan.backups.iter().map(item).collect::<String>()));
    }
    if !plan.playbooks.is_empty() {
        let items = plan.playbooks.iter().map(|playbook| format!("- {}\n", escape(&plan::playbook_line(playbook))));
        parts.push(format!("#### Playbooks\n\n{}", items.collect::<String>()));
    }
    parts.extend(plan.notes.iter().map(|note| notice("Note", note)));
    parts.join("\n")
}

fn row(change: &Change) -> String {
    let effects = change.effects.iter().map(|effect| format!("**{}**", escape(effect)));
    let details = std::iter::once(escape(&change.detail)).chain(effects).filter(|part| !part.is_empty());
    // A bar ends a cell even within a code span.
    let name = if change.name.contains('|') { escape(&change.name) } else { code(&change.name) };
    format!("| {} | {name} | {} |\n", plan::action(change.action).1, details.collect::<Vec<_>>().join("; "))
}

fn notice(title: &str, problem: &Problem) -> String {
    let mut parts = vec![format!("**{title}:** {}\n", escape(&problem.message))];
    if !problem.details.is_empty() {
        parts.push(fenced(&text::document(&problem.details.join("\n"))));
    }
    parts.extend(problem.hint.iter().map(|hint| format!("Hint: {}\n", escape(hint))));
    parts.join("\n")
}

/// Forges find mentions and bare links after escapes are undone, so those get a zero-width space.
fn escape(words: &str) -> String {
    let escape = |character| match character {
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '!' => format!("\\{character}"),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        '@' => "@&#8203;".into(),
        other => other.to_string(),
    };
    clean(words).chars().map(escape).collect::<String>().replace("://", ":&#8203;//")
}

/// More backticks than `words` has in a row.
fn backticks(words: &str, least: usize) -> String {
    let longest = words.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

fn code(words: &str) -> String {
    let (ticks, space) = (backticks(words, 1), if words.contains('`') { " " } else { "" });
    format!("{ticks}{space}{}{space}{ticks}", clean(words))
}

fn fenced(lines: &str) -> String {
    let fence = backticks(lines, 3);
    format!("{fence}\n{lines}{fence}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_cell_span_or_fence() {
        assert_eq!(escape("a|b\n<img> [x](y) @all"), r"a\|b\\n&lt;img&gt; \[x\](y) @&#8203;all");
        assert_eq!(code("a`b"), "`` a`b ``");
        assert_eq!(fenced("```\n"), "````\n```\n````\n");
    }
}
