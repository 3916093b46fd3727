//! A play's `vars_prompt`, which baobab asks on Ansible's behalf.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Play;
use crate::error::{Result, problem};
use crate::reporter::Reporter;

#[derive(Debug, Serialize, Deserialize)]
pub struct Prompt {
    name: String,
    prompt: String,
    default: Option<String>,
    private: bool,
    confirm: bool,
}

/// For each play, by variable.
pub type Answers = Vec<BTreeMap<String, String>>;

impl Prompt {
    /// None leaves the variable to its default.
    async fn ask(&self, reporter: &Reporter<'_>) -> Result<Option<String>> {
        let default = self.default.as_ref().filter(|_| !self.private).map(|text| format!(" [{text}]"));
        let question = format!("{}{}:", self.prompt, default.unwrap_or_default());
        loop {
            let Some(answer) = reporter.ask(question.clone(), self.private).await? else {
                let unasked =
                    problem(format!("there is no terminal to ask for {}, so it takes its default", self.name));
                reporter.warn(unasked.hint("set it in ansible.extra_vars, or after `deploy ENV --` with -e"));
                return Ok(None);
            };
            if self.private {
                reporter.redactor.borrow_mut().add([answer.as_str()]);
            }
            if !self.confirm
                || reporter.ask(format!("confirm {question}"), self.private).await?.as_ref() == Some(&answer)
            {
                return Ok(Some(answer).filter(|answer| !answer.is_empty() || self.default.is_none()));
            }
        }
    }
}

pub async fn ask(plays: &[Play], reporter: &Reporter<'_>) -> Result<Answers> {
    let mut answers = Answers::new();
    for play in plays {
        let mut own = BTreeMap::new();
        for prompt in &play.prompts {
            own.extend(prompt.ask(reporter).await?.map(|answer| (prompt.name.clone(), answer)));
        }
        answers.push(own);
    }
    Ok(answers)
}
