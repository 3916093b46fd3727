//! Makes a file's expressions hold in the copy: what is gone from it is unknown, and paths lead to the originals. Pure.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use hcl::edit::Span;
use hcl::edit::expr::{Expression, FuncCall, Traversal, TraversalOperator};
use hcl::edit::structure::Body;
use hcl::edit::visit::{Visit, visit_expr};

/// Unknown in a plan, in its type too, so that any attribute or element of it is unknown as well.
const UNKNOWN: &str = "jsondecode(timestamp())";

pub struct Scope<'a> {
    /// Such as `data.TYPE.NAME` and `var.NAME`.
    pub gone: BTreeSet<String>,
    /// Where Terraform would run.
    pub root: &'a Path,
}

struct Edits<'a> {
    scope: &'a Scope<'a>,
    /// None for what the parser gave no place.
    found: Vec<Option<(Range<usize>, String)>>,
}

/// The start of a traversal, as far as it is names.
fn names(node: &Traversal) -> Vec<&str> {
    let attributes = node.operators.iter().map_while(|operator| match operator.value() {
        TraversalOperator::GetAttr(name) => Some(name.as_str()),
        _ => None,
    });
    node.expr.as_variable().map_or_else(Vec::new, |first| [first.as_str()].into_iter().chain(attributes).collect())
}

impl Edits<'_> {
    fn replace(&mut self, span: Option<Range<usize>>, with: impl Into<String>) {
        self.found.push(span.map(|span| (span, with.into())));
    }

    fn quoted_root(&self) -> String {
        let escape =
            |c: char| if c.is_control() || "\"\\$%".contains(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
        format!("\"{}\"", self.scope.root.to_string_lossy().chars().map(escape).collect::<String>())
    }

    fn traversal(&mut self, node: &Traversal) {
        let names = names(node);
        if (2..=names.len().min(3)).any(|count| self.scope.gone.contains(&names[..count].join("."))) {
            self.replace(node.expr.span(), UNKNOWN);
        } else if names == ["path", "cwd"] {
            self.replace(node.expr.span(), format!("({{ cwd = {} }})", self.quoted_root()));
        }
    }

    fn call(&mut self, node: &FuncCall) {
        let name = node.name.name.as_str();
        let takes_path = name.starts_with("file") || ["templatefile", "abspath"].contains(&name);
        if let Some(path) = node.args.iter().next().filter(|_| takes_path) {
            let whole = if name == "abspath" { "^/" } else { "^[/~]" };
            let root = self.quoted_root();
            self.replace(path.span().map(|span| span.start..span.start), "[for given in [");
            let end = format!(r#"] : can(regex("{whole}", given)) ? given : join("/", [{root}, given])][0]"#);
            self.replace(path.span().map(|span| span.end..span.end), end);
        }
    }
}

impl Visit for Edits<'_> {
    fn visit_expr(&mut self, node: &Expression) {
        match node {
            Expression::FuncCall(call)
                if call.name.namespace.first().is_some_and(|first| first.as_str() == "provider") =>
            {
                return self.replace(node.span(), UNKNOWN);
            }
            Expression::FuncCall(call) => self.call(call),
            Expression::Traversal(traversal) => self.traversal(traversal),
            _ => {}
        }
        visit_expr(self, node);
    }
}

/// `body` is `text`, parsed.
pub fn replaced(text: &str, body: &Body, scope: &Scope<'_>) -> Option<String> {
    let mut edits = Edits { scope, found: Vec::new() };
    edits.visit_body(body);
    let mut edits: Vec<(Range<usize>, String)> = edits.found.into_iter().collect::<Option<_>>()?;
    edits.sort_by_key(|(span, _)| (span.start, span.end));
    let (mut replaced, mut done) = (String::new(), 0);
    for (span, with) in edits {
        replaced.extend([text.get(done..span.start)?, &with]);
        done = span.end;
    }
    Some(replaced + text.get(done..)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_gone_is_unknown_wherever_it_is_referred_to_and_text_stays_text() {
        let scope = Scope { gone: ["vm.a", "data.vm.b", "var.c"].map(String::from).into(), root: Path::new("/l$b") };
        let table = [
            ("vm.a[0].id", "?.a[0].id"),
            ("[vm.a.*.id, vm.other, data.vm.b, data.vm.a]", "[?.a.*.id, vm.other, ?.vm.b, data.vm.a]"),
            ("!var.c ? -var.c : 1 + var.c * 2", "!?.c ? -?.c : 1 + ?.c * 2"),
            ("{ for k, v in var.c : k => local.l[var.c] if var.c }", "{ for k, v in ?.c : k => local.l[?.c] if ?.c }"),
            (
                r#""é var.c $${var.c} ${var.c} %{if var.c}x%{endif}""#,
                r#""é var.c $${var.c} ${?.c} %{if ?.c}x%{endif}""#,
            ),
            ("<<-E\n    var.c\n    ${var.c}\n  E", "<<-E\n    var.c\n    ${?.c}\n  E"),
            ("upper(provider::p::f(var.c).d)", "upper(?.d)"),
            ("path.cwd", r#"({ cwd = "/l\u0024b" }).cwd"#),
        ];
        for (written, expected) in table {
            let text = format!("a = {written}\n");
            let replaced = replaced(&text, &text.parse().unwrap(), &scope).unwrap();
            assert_eq!(replaced.replace(UNKNOWN, "?"), format!("a = {expected}\n"));
        }
    }
}
