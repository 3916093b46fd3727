//! A Terraform module's expressions, for following a name to what it stands for. Nothing is evaluated.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use hcl::expr::TraversalOperator;
use hcl::template::Element;
use hcl::{Block, Body, Expression, Template};

use crate::files;

/// Locals may refer to each other in a circle.
const MAX_STEPS: usize = 6;

/// An expression, and the module in which its names are looked up.
pub type Scoped = (Expression, Rc<Module>);

pub struct Module {
    dir: PathBuf,
    /// The calls that lead to it from the root.
    pub address: String,
    blocks: Vec<Block>,
    /// The values of its variables, from its caller or from variable files.
    given: BTreeMap<String, Scoped>,
}

fn parse(path: &Path) -> Option<Body> {
    hcl::parse(&files::read_text(path).ok()??).ok()
}

fn attribute(block: &Block, key: &str) -> Option<Expression> {
    block.body.attributes().find(|attribute| attribute.key() == key).map(|attribute| attribute.expr.clone())
}

impl Module {
    pub fn root(dir: &Path, var_files: &[PathBuf]) -> Rc<Self> {
        let nowhere =
            Rc::new(Self { dir: dir.into(), address: String::new(), blocks: Vec::new(), given: BTreeMap::new() });
        let values = var_files.iter().filter_map(|path| parse(path)).flat_map(Body::into_attributes);
        Self::read(
            dir,
            String::new(),
            values.map(|value| (value.key.to_string(), (value.expr, nowhere.clone()))).collect(),
        )
    }

    fn read(dir: &Path, address: String, given: BTreeMap<String, Scoped>) -> Rc<Self> {
        let is_source = |path: &PathBuf| path.extension().is_some_and(|end| end == "tf" || end == "tofu");
        let bodies = files::entries(dir).into_iter().filter(is_source).filter_map(|path| parse(&path));
        Rc::new(Self { dir: dir.into(), address, blocks: bodies.flat_map(Body::into_blocks).collect(), given })
    }

    pub fn is_given(&self, variable: &str) -> bool {
        self.given.contains_key(variable)
    }

    fn blocks<'a>(&'a self, kind: &'a str, label: Option<&'a str>) -> impl Iterator<Item = &'a Block> {
        let has_label = move |block: &Block| block.labels.first().map(|label| label.as_str()) == label;
        self.blocks.iter().filter(move |block| block.identifier() == kind && has_label(block))
    }

    fn find(self: &Rc<Self>, kind: &str, label: Option<&str>, key: &str) -> Option<Scoped> {
        Some((self.blocks(kind, label).find_map(|block| attribute(block, key))?, self.clone()))
    }

    pub fn output(self: &Rc<Self>, name: &str) -> Option<Scoped> {
        self.find("output", Some(name), "value")
    }

    /// What `local.NAME`, `var.NAME` or `module.NAME.OUTPUT` stands for.
    pub fn follow(self: &Rc<Self>, reference: &Expression) -> Option<Scoped> {
        let Expression::Traversal(traversal) = reference else { return None };
        let names = traversal.operators.iter().map(|operator| match operator {
            TraversalOperator::GetAttr(name) => Some(name.as_str()),
            TraversalOperator::Index(Expression::Number(index)) if index.as_u64() == Some(0) => Some("[0]"),
            _ => None,
        });
        match (traversal.expr.to_string().as_str(), &names.collect::<Option<Vec<_>>>()?[..]) {
            ("local", [name]) => self.find("locals", None, name),
            ("var", [name]) => self.given.get(*name).cloned().or_else(|| self.find("variable", Some(name), "default")),
            ("module", [name, output] | [name, "[0]", output]) => {
                self.called(self.blocks("module", Some(name)).next()?)?.output(output)
            }
            _ => None,
        }
    }

    fn called(self: &Rc<Self>, call: &Block) -> Option<Rc<Self>> {
        let Expression::String(source) = attribute(call, "source")? else { return None };
        let given = call.body.attributes().map(|given| (given.key().into(), (given.expr.clone(), self.clone())));
        let address = format!("{}{}.", self.address, call.labels.first()?.as_str());
        Some(Self::read(&files::tidy(&self.dir.join(source)), address, given.collect()))
    }

    /// The `config` of each `terraform_remote_state`, as text.
    pub fn other_states(&self) -> Vec<String> {
        let config = |block: &Block| attribute(block, "config").map(|config| config.to_string()).unwrap_or_default();
        self.blocks("data", Some("terraform_remote_state")).map(config).collect()
    }

    /// A text, with the locals and variables in it filled in where they are texts too.
    fn text(self: &Rc<Self>, expression: &Expression, steps: usize) -> Option<String> {
        let steps = steps.checked_sub(1)?;
        match expression {
            Expression::String(text) => Some(text.clone()),
            Expression::FuncCall(call) if call.name.name.as_str() == "abspath" => self.text(call.args.first()?, steps),
            Expression::TemplateExpr(template) => {
                let part = |element: &Element| match element {
                    Element::Literal(text) => Some(text.clone()),
                    Element::Interpolation(inner) => self.text(&inner.expr, steps),
                    Element::Directive(_) => None,
                };
                Template::from_expr(template).ok()?.elements().iter().map(part).collect()
            }
            other => match other.to_string().as_str() {
                "path.module" => Some(self.dir.display().to_string()),
                "path.root" | "path.cwd" => Some(".".into()),
                _ => self.follow(other).and_then(|(inner, module)| module.text(&inner, steps)),
            },
        }
    }

    /// The files that it and its local modules write, as far as their names are plain. Each comes with the text of
    /// what goes into it. `root` is where Terraform runs.
    pub fn files_written(self: &Rc<Self>, root: &Path, depth: usize) -> Vec<(PathBuf, String)> {
        let mut found = Vec::new();
        for block in
            ["local_file", "local_sensitive_file"].into_iter().flat_map(|kind| self.blocks("resource", Some(kind)))
        {
            let name = attribute(block, "filename").and_then(|name| self.text(&name, MAX_STEPS));
            let content = attribute(block, "content").map(|content| content.to_string()).unwrap_or_default();
            found.extend(name.map(|name| (files::tidy(&root.join(name)), content)));
        }
        for call in self.blocks.iter().filter(|block| block.identifier() == "module" && depth > 0) {
            found.extend(self.called(call).into_iter().flat_map(|inner| inner.files_written(root, depth - 1)));
        }
        found
    }
}

pub fn files_written_by(root: &Path) -> Vec<PathBuf> {
    Module::root(root, &[]).files_written(root, 1).into_iter().map(|(file, _)| file).collect()
}
