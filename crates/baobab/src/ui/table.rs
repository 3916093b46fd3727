//! Listings. Wide cells wrap to fit the terminal; where even that can't fit, each row becomes a record.

use serde_json::Value;

use super::text::{self, BOLD, clean, hang, pad, paint, wrap};

const GAP: usize = 2;

pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::Bool(holds) => if *holds { "yes" } else { "no" }.into(),
        Value::String(text) if text.is_empty() => "-".into(),
        Value::String(text) => clean(text),
        Value::Array(items) if items.is_empty() => "-".into(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        other => clean(&other.to_string()),
    }
}

pub fn render(name: &str, columns: &[String], rows: &[Value], width: usize) -> String {
    if rows.is_empty() {
        return format!("No {}.\n", clean(name));
    }
    let titles: Vec<String> = columns.iter().map(|column| clean(&column.replace('_', " ").to_uppercase())).collect();
    let body = rows.iter().map(|row| columns.iter().map(|column| cell(&row[column])).collect());
    let grid: Vec<Vec<String>> = std::iter::once(titles).chain(body).collect();
    let Some(widths) = fit(&grid, width) else { return records(&grid, width) };
    let mut page = String::new();
    for (number, row) in grid.iter().enumerate() {
        let cells: Vec<Vec<String>> = row.iter().zip(&widths).map(|(cell, width)| wrap(cell, *width)).collect();
        for depth in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            let parts =
                cells.iter().zip(&widths).map(|(cell, width)| pad(cell.get(depth).map_or("", |s| s), width + GAP));
            let line = parts.collect::<String>();
            page += &if number == 0 { paint(BOLD, line.trim_end()) } else { line.trim_end().into() };
            page.push('\n');
        }
    }
    page
}

/// Narrows whichever column has the most to give, but never below its longest word.
fn fit(grid: &[Vec<String>], width: usize) -> Option<Vec<usize>> {
    let widest = |measure: fn(&str) -> usize| -> Vec<usize> {
        (0..grid[0].len()).map(|at| grid.iter().map(|row| measure(&row[at])).max().unwrap_or(0)).collect()
    };
    let (mut widths, least) = (widest(text::width), widest(|cell| cell.split(' ').map(text::width).max().unwrap_or(0)));
    let needed = widths.iter().sum::<usize>() + GAP * widths.len().saturating_sub(1);
    for _ in width..needed {
        let roomiest =
            (0..widths.len()).filter(|at| widths[*at] > least[*at]).max_by_key(|at| widths[*at] - least[*at])?;
        widths[roomiest] -= 1;
    }
    Some(widths)
}

fn records(grid: &[Vec<String>], width: usize) -> String {
    let widest = grid[0].iter().map(|title| text::width(title)).max().unwrap_or(0);
    let field = |(title, cell): (&String, &String)| hang(&pad(&paint(BOLD, title), widest + GAP), cell, width);
    let records = grid[1..].iter().map(|row| grid[0].iter().zip(row).map(field).collect::<String>());
    records.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(width: usize) -> String {
        let rows = [json!({ "host": "app1", "groups": ["docker_hosts", "web"], "ssh": true, "last_run": null })];
        let table = render("hosts", &["host", "groups", "ssh", "last_run"].map(String::from), &rows, width);
        console::strip_ansi_codes(&table).into()
    }

    #[test]
    fn cells_wrap_to_fit_and_rows_become_records_when_they_cannot() {
        assert_eq!(shown(80), "HOST  GROUPS             SSH  LAST RUN\napp1  docker_hosts, web  yes  -\n");
        assert_eq!(
            shown(30),
            "HOST  GROUPS         SSH  LAST\n                          RUN\napp1  docker_hosts,  yes  -\n      web\n"
        );
        assert!(shown(28).starts_with("HOST      app1\nGROUPS    docker_hosts, web\n"));
    }
}
