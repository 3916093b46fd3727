//! Asks about a gap, where there is someone to ask.

use serde_json::Value;

use super::draft::{Gap, Takes};
use crate::config::gaps::inline;
use crate::error::{Result, problem};
use crate::reporter::Reporter;

pub enum Reply {
    Answer(Value),
    /// It stays a gap.
    Later,
    Nobody,
}

/// `why` says what the files leave open.
pub async fn ask(gap: &Gap, why: &str, reporter: &Reporter<'_>) -> Result<Reply> {
    let listed = (1..).zip(&gap.candidates).map(|(number, one)| format!("  {number}  {}\n", inline(one)));
    let wanted = match gap.takes {
        Takes::One => "A number",
        Takes::Several => "Numbers in order, or 0 for none",
        Takes::Text if gap.candidates.is_empty() => "The value",
        Takes::Text => "A number, or another value",
    };
    let text = format!("{} ({why})\n{}{wanted}; Enter leaves it for later:", gap.question, listed.collect::<String>());
    loop {
        let Some(typed) = reporter.ask(text.clone(), false).await? else { return Ok(Reply::Nobody) };
        if typed.trim().is_empty() {
            return Ok(Reply::Later);
        }
        match read(gap, typed.trim()) {
            Some(answer) => return Ok(Reply::Answer(answer)),
            None => reporter.warn(problem(format!("{:?} is not among the choices", typed.trim()))),
        }
    }
}

fn read(gap: &Gap, typed: &str) -> Option<Value> {
    let candidate = |word: &str| {
        let by_number = word.parse::<usize>().ok().and_then(|number| gap.candidates.get(number.checked_sub(1)?));
        by_number.or_else(|| gap.candidates.iter().find(|one| *one == word)).cloned()
    };
    match gap.takes {
        Takes::One => candidate(typed),
        Takes::Text if !gap.candidates.is_empty() && typed.parse::<usize>().is_ok() => candidate(typed),
        Takes::Text => Some(typed.into()),
        Takes::Several if typed == "0" => Some(Value::Array(Vec::new())),
        Takes::Several => {
            let words = typed.split([' ', ',']).filter(|word| !word.is_empty());
            words.map(candidate).collect::<Option<Vec<_>>>().filter(|chosen| !chosen.is_empty()).map(Value::Array)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_answer_is_a_candidate_by_number_or_name_and_a_slip_is_none() {
        let table = [
            (Takes::One, "2", json!("b")),
            (Takes::One, "a", json!("a")),
            (Takes::One, "0", Value::Null),
            (Takes::One, "1 2", Value::Null),
            (Takes::Several, "2, 1", json!(["b", "a"])),
            (Takes::Several, "0", json!([])),
            (Takes::Several, "1 3", Value::Null),
            (Takes::Several, ",", Value::Null),
            (Takes::Text, "c", json!("c")),
            (Takes::Text, "3", Value::Null),
        ];
        for (takes, typed, expected) in table {
            let gap = Gap { question: String::new(), candidates: vec!["a".into(), "b".into()], takes };
            assert_eq!(read(&gap, typed).unwrap_or_default(), expected, "{typed}");
        }
    }
}
