//! Listings. To fit a terminal, empty columns go first, then wide cells wrap, and then the last columns
//! move to a line below each row.

use serde_json::Value;

use super::text::{self, BOLD, DIM, clean, hang_styled, pad, paint, wrap};

const GAP: usize = 2;
const EMPTY: &str = "-";
/// A cell that wraps more often than this reads better below its row.
const MOST_LINES: usize = 3;
/// Where lines may be of any length, as in a pipe, a wider cell pushes out its own row and no other.
const MOST_PADDING: usize = 100;

struct Column {
    title: String,
    cells: Vec<String>,
}

fn cell(value: &Value) -> String {
    let shown = match value {
        Value::Null => String::new(),
        Value::Bool(holds) => if *holds { "yes" } else { "no" }.into(),
        Value::String(text) => clean(text),
        Value::Array(items) => {
            let items: Vec<String> = items.iter().map(cell).collect();
            items.join(if items.iter().any(|item| item.contains(',')) { "; " } else { ", " })
        }
        other => clean(&other.to_string()),
    };
    if shown.is_empty() { EMPTY.into() } else { shown }
}

impl Column {
    fn widest(&self) -> usize {
        self.cells.iter().chain([&self.title]).map(|cell| text::width(cell)).max().unwrap_or(0)
    }

    /// The width to which its cells are filled up, when it may take `width` of lines of `room`.
    fn padding(&self, width: usize, room: usize) -> usize {
        let widths = self.cells.iter().chain([&self.title]).map(|cell| text::width(cell));
        if room < u16::MAX.into() { width } else { widths.filter(|width| *width <= MOST_PADDING).max().unwrap_or(0) }
    }

    fn narrowest(&self) -> usize {
        let words = self.cells.iter().flat_map(|cell| cell.split(' ')).chain([self.title.as_str()]);
        words.map(text::width).max().unwrap_or(0).max(self.widest().div_ceil(MOST_LINES))
    }
}

fn total(widths: &[usize]) -> usize {
    widths.iter().sum::<usize>() + GAP * widths.len().saturating_sub(1)
}

pub fn render(name: &str, keys: &[String], rows: &[Value], width: usize) -> String {
    if rows.is_empty() {
        return format!("No {}.\n", clean(name));
    }
    let column = |key: &String| Column {
        title: clean(&key.replace('_', " ").to_uppercase()),
        cells: rows.iter().map(|row| cell(&row[key])).collect(),
    };
    let mut columns: Vec<Column> = keys.iter().map(column).collect();
    if total(&columns.iter().map(Column::widest).collect::<Vec<_>>()) > width {
        columns.retain(|column| column.cells.iter().any(|cell| cell != EMPTY));
    }
    let widths = fit(&columns, width);
    let (beside, below) = columns.split_at(widths.len());
    let widths: Vec<_> = beside.iter().zip(&widths).map(|(column, own)| (*own, column.padding(*own, width))).collect();
    let titles = lines(beside.iter().map(|column| &column.title), &widths);
    let mut page: String = titles.lines().map(|line| paint(BOLD, line) + "\n").collect();
    for row in 0..rows.len() {
        page += &lines(beside.iter().map(|column| &column.cells[row]), &widths);
        for column in below.iter().filter(|column| column.cells[row] != EMPTY) {
            page += &hang_styled("  ", DIM, &format!("{}: {}", column.title.to_lowercase(), column.cells[row]), width);
        }
    }
    page
}

/// The widths of as many columns as fit, taking from whichever has the most to give.
fn fit(columns: &[Column], width: usize) -> Vec<usize> {
    let least: Vec<usize> = columns.iter().map(Column::narrowest).collect();
    let count = (2..=least.len()).rfind(|count| total(&least[..*count]) <= width).unwrap_or(1);
    let mut widths: Vec<usize> = columns.iter().take(count).map(Column::widest).collect();
    while total(&widths) > width
        && let Some(at) =
            (0..widths.len()).filter(|at| widths[*at] > least[*at]).max_by_key(|at| widths[*at] - least[*at])
    {
        widths[at] -= 1;
    }
    widths
}

/// `widths` are where each cell wraps, and how far it is filled up.
fn lines<'a>(cells: impl Iterator<Item = &'a String>, widths: &[(usize, usize)]) -> String {
    let cells: Vec<Vec<String>> = cells.zip(widths).map(|(cell, (width, _))| wrap(cell, *width)).collect();
    let line = |depth: usize| {
        let parts =
            cells.iter().zip(widths).map(|(cell, (_, width))| pad(cell.get(depth).map_or("", |part| part), *width));
        format!("{}\n", parts.collect::<Vec<_>>().join(&" ".repeat(GAP)).trim_end())
    };
    (0..cells.iter().map(Vec::len).max().unwrap_or(0)).map(line).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(width: usize) -> Vec<String> {
        let rows = [json!({ "host": "app1", "groups": ["docker_hosts", "web"], "power": null, "last_run": true })];
        let table = render("hosts", &["host", "groups", "power", "last_run"].map(String::from), &rows, width);
        console::strip_ansi_codes(&table).lines().map(String::from).collect()
    }

    #[test]
    fn a_table_narrows_by_steps_and_loses_no_value() {
        assert_eq!(shown(80), ["HOST  GROUPS             POWER  LAST RUN", "app1  docker_hosts, web  -      yes"]);
        assert_eq!(shown(35), ["HOST  GROUPS             LAST RUN", "app1  docker_hosts, web  yes"]);
        assert_eq!(shown(29), ["HOST  GROUPS         LAST RUN", "app1  docker_hosts,  yes", "      web"]);
        assert_eq!(shown(25), ["HOST  GROUPS", "app1  docker_hosts, web", "  last run: yes"]);
    }

    #[test]
    fn in_a_pipe_a_very_wide_cell_pushes_out_only_its_own_row() {
        let rows = [json!({ "a": "x", "b": "y" }), json!({ "a": "x".repeat(500), "b": "z" })];
        let table = render("rows", &["a", "b"].map(String::from), &rows, u16::MAX.into());
        assert!(table.ends_with(&format!("\nx  y\n{}  z\n", "x".repeat(500))), "{table}");
    }
}
