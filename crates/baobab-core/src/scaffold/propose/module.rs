//! A Terraform module's expressions, for following a name to what it stands for. Nothing is evaluated.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use hcl::expr::TraversalOperator;
use hcl::{Block, Body, Expression};

use crate::files;

/// An expression, and the module in which its names are looked up.
pub type Scoped = (Expression, Rc<Module>);

pub struct Module {
    dir: PathBuf,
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
        let nowhere = Rc::new(Self { dir: dir.into(), blocks: Vec::new(), given: BTreeMap::new() });
        let values = var_files.iter().filter_map(|path| parse(path)).flat_map(Body::into_attributes);
        Self::read(dir, values.map(|value| (value.key.to_string(), (value.expr, nowhere.clone()))).collect())
    }

    fn read(dir: &Path, given: BTreeMap<String, Scoped>) -> Rc<Self> {
        let is_source = |path: &PathBuf| path.extension().is_some_and(|end| end == "tf" || end == "tofu");
        let bodies = files::entries(dir).into_iter().filter(is_source).filter_map(|path| parse(&path));
        Rc::new(Self { dir: dir.into(), blocks: bodies.flat_map(Body::into_blocks).collect(), given })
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
            _ => None,
        });
        match (traversal.expr.to_string().as_str(), &names.collect::<Option<Vec<_>>>()?[..]) {
            ("local", [name]) => self.find("locals", None, name),
            ("var", [name]) => self.given.get(*name).cloned().or_else(|| self.find("variable", Some(name), "default")),
            ("module", [name, output]) => {
                let call = self.blocks("module", Some(name)).next()?;
                let Expression::String(source) = attribute(call, "source")? else { return None };
                let given =
                    call.body.attributes().map(|given| (given.key().into(), (given.expr.clone(), self.clone())));
                Self::read(&files::tidy(&self.dir.join(source)), given.collect()).output(output)
            }
            _ => None,
        }
    }

    pub fn reads_other_states(&self) -> bool {
        self.blocks("data", Some("terraform_remote_state")).next().is_some()
    }
}

/// The files that a root writes, as far as their names are plain.
pub fn files_written_by(root: &Path) -> Vec<PathBuf> {
    let module = Module::root(root, &[]);
    let writers = ["local_file", "local_sensitive_file"].map(|kind| module.blocks("resource", Some(kind)));
    let name = |block: &Block| match attribute(block, "filename")? {
        Expression::String(name) => Some(name),
        Expression::TemplateExpr(name) => {
            Some(name.to_string().replace("${path.module}", ".").replace("${path.root}", "."))
        }
        _ => None,
    };
    let names = writers.into_iter().flatten().filter_map(name).filter(|name| !name.contains("${"));
    names.map(|name| files::tidy(&root.join(name))).collect()
}
