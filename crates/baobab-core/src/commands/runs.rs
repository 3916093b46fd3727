//! `runs`: the record of past runs, and one run with its logs.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use serde_json::json;

use crate::config::Lab;
use crate::error::{Result, problem};
use crate::files;
use crate::reporter::Reporter;
use crate::store::runs::{self, Run};

/// Of each log, only the end is shown.
const SHOWN: u64 = 256 << 10;

pub fn runs(lab: &Lab, id: Option<&str>, reporter: &Reporter<'_>) -> Result<()> {
    let all = runs::all(lab);
    let Some(id) = id else {
        let row = |run: &Run| {
            let changes = run.summary.as_ref().map(|summary| &summary.changes);
            json!({
                "id": run.id, "env": run.env, "command": run.command, "who": run.who, "started": run.started,
                "commit": run.commit, "result": run.result(), "changes": changes,
            })
        };
        reporter.table(
            "runs",
            &["id", "env", "command", "result", "who", "commit", "changes"],
            all.iter().map(row).collect(),
        );
        return Ok(());
    };
    let run = if id == "last" { all.first() } else { all.iter().find(|run| run.id == id) };
    let run = run.ok_or_else(|| {
        problem(format!("there is no run {id}")).hint("`baobab runs` lists them; old ones are pruned")
    })?;
    reporter.text("run", describe(run));
    for log in files::entries(&runs::dir(lab, &run.id)).iter().filter(|path| files::name_of(path).ends_with(".log")) {
        reporter.text(files::name_of(log), format!("\n==> {} <==\n{}", lab.show(log), end_of(log)?));
    }
    Ok(())
}

fn describe(run: &Run) -> String {
    let mut lines = vec![
        ("Run", format!("{}: {} {}", run.id, run.command, run.env)),
        ("Started", format!("{} by {}", run.started.strftime("%F %T UTC"), run.who)),
        ("Commit", run.commit.clone().unwrap_or_else(|| "none".into())),
        ("Result", run.result().as_str().unwrap_or_default().into()),
    ];
    if let Some(summary) = &run.summary {
        lines.push(("Took", format!("{:.1} s", summary.seconds)));
        lines.extend(summary.changes.iter().map(|change| ("Changed", change.clone())));
        for problem in &summary.problems {
            lines.push(("Problem", problem.message.clone()));
            lines.extend(problem.details.iter().map(|detail| ("", format!("  {detail}"))));
        }
    }
    lines.into_iter().map(|(label, text)| format!("{label:8} {text}\n")).collect()
}

fn end_of(log: &Path) -> Result<String> {
    let (mut file, mut bytes) = (fs_err::File::open(log)?, Vec::new());
    let skipped = file.metadata()?.len().saturating_sub(SHOWN);
    file.seek(SeekFrom::Start(skipped))?;
    file.take(SHOWN).read_to_end(&mut bytes)?;
    let cut = if skipped > 0 { format!("(the first {skipped} bytes are left out)\n") } else { String::new() };
    Ok(cut + &String::from_utf8_lossy(&bytes))
}
