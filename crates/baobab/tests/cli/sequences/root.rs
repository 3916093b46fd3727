//! A Terraform root whose machines have files for disks: what it declares, and what its state holds.

use serde_json::Value;

use crate::harness::Lab;

/// In the home folder, `hold` keeps every provisioner at work, and `fail` makes every create fail.
const MAIN: &str = r#"resource "terraform_data" "vm" {
  @ARGUMENTS

  provisioner "local-exec" {
    command = <<-SH
      cd "$HOME"; echo blank > disks/@DISK
      while [ -e hold ]; do touch held; sleep 0.05; done
      [ ! -e fail ]
    SH
  }

  provisioner "local-exec" {
    when    = destroy
    command = <<-SH
      cd "$HOME"
      while [ -e hold ]; do touch held; sleep 0.05; done
      echo '${jsonencode({ id = self.id, stack = "@STACK", key = @KEY, name = @NAME })}' >> destroyed
      rm -f disks/@DISK
    SH
  }
}

output "vms" {
  value = { for vm in local.vms : vm.name => { ip = vm.ip, managed = false } }
}
"#;

const PLAIN: &str = "for_each = { for vm in local.vms : vm.key => vm }
  triggers_replace = each.value.generation";

const KEYED: &str = "for_each = { for vm in local.vms : vm.key => vm }
  input = { name = each.value.name }
  triggers_replace = each.value.generation";

const COUNTED: &str = "count = length(local.vms)
  input = { name = local.vms[count.index].name }
  triggers_replace = [local.vms[count.index].name, local.vms[count.index].generation]";

const POOLED: &str = r#"for_each = { for vm in local.vms : vm.key => vm }
  input = "${local.pool}-${each.key}"
  triggers_replace = each.value.generation
  lifecycle { ignore_changes = [input] }"#;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    /// The key is the host's name.
    Plain,
    /// The key is arbitrary, and the name an attribute.
    Keyed,
    /// A list, so that an insertion shifts the machines after it.
    Counted,
    /// As `Plain`, but a disk goes by its host's name and not by its machine's id.
    Pooled,
}

#[derive(Clone)]
pub struct Host {
    pub key: String,
    pub name: String,
    pub ip: String,
    pub generation: usize,
}

#[derive(Clone)]
pub struct Root {
    pub stack: &'static str,
    pub shape: Shape,
    pub hosts: Vec<Host>,
    /// The `moved` blocks, by keys.
    pub moved: Vec<(String, String)>,
    /// Where a `Pooled` root makes its disks. No two states use one pool, as no two use the same VM ids.
    pub pool: usize,
    /// The text of a state that was lost and can still be restored.
    pub lost_state: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Machine {
    pub id: String,
    pub stack: String,
    pub name: String,
    pub address: String,
    /// The names and addresses that `moved` blocks are about to give it.
    pub aliases: Vec<String>,
    pub disk: String,
    pub tainted: bool,
}

fn address(key: &Value) -> String {
    format!("terraform_data.vm[{key}]")
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

impl Machine {
    /// From a line that the destroy provisioner wrote.
    pub fn from_log(line: &str) -> Self {
        let entry: Value = serde_json::from_str(line).unwrap();
        Self {
            id: text(&entry["id"]),
            stack: text(&entry["stack"]),
            name: text(&entry["name"]),
            address: address(&entry["key"]),
            aliases: Vec::new(),
            disk: String::new(),
            tainted: false,
        }
    }

    /// Each word with which `--allow-destroy` names it.
    pub fn names(&self) -> Vec<String> {
        let mut names = vec![self.name.clone(), self.address.clone()];
        names.extend(self.aliases.iter().cloned());
        let addresses = names.iter().filter(|name| name.contains('['));
        let in_full: Vec<String> = addresses.map(|address| format!("{}/{address}", self.stack)).collect();
        [names, in_full].concat()
    }
}

impl Root {
    pub fn new(stack: &'static str, shape: Shape, pool: usize) -> Self {
        Self { stack, shape, hosts: Vec::new(), moved: Vec::new(), pool, lost_state: None }
    }

    /// `main` is where baobab looks when there are no settings.
    pub fn dir(&self, env: &str) -> String {
        match self.stack {
            "main" => format!("terraform/environments/{env}"),
            stack => format!("terraform/environments/{env}/{stack}"),
        }
    }

    pub fn state_file(&self, env: &str) -> String {
        format!("{}/terraform.tfstate", self.dir(env))
    }

    /// Terraform refuses a `moved` block from a key that is declared, and two blocks to one key.
    pub fn insert(&mut self, place: usize, host: Host) {
        self.moved.retain(|(from, to)| *from != host.key && *to != host.key);
        self.hosts.insert(place, host);
    }

    pub fn write(&self, lab: &Lab, env: &str) {
        let (arguments, key, name, disk) = match self.shape {
            Shape::Plain => (PLAIN, "each.key", "each.key", "${self.id}"),
            Shape::Keyed => (KEYED, "each.key", "self.input.name", "${self.id}"),
            Shape::Counted => (COUNTED, "count.index", "self.input.name", "${self.id}"),
            Shape::Pooled => (POOLED, "each.key", "each.key", "${self.input}"),
        };
        let main = MAIN.replace("@ARGUMENTS", arguments).replace("@STACK", self.stack);
        let main = main.replace("@KEY", key).replace("@NAME", name).replace("@DISK", disk);

        let mut vms = format!("locals {{\n  pool = {}\n  vms = [\n", self.pool);
        for Host { key, name, ip, generation } in &self.hosts {
            vms += &format!("    {{ key = {key:?}, name = {name:?}, ip = {ip:?}, generation = {generation} }},\n");
        }
        vms += "  ]\n}\n";
        for (from, to) in &self.moved {
            vms += &format!("moved {{\n  from = terraform_data.vm[{from:?}]\n  to = terraform_data.vm[{to:?}]\n}}\n");
        }
        let dir = self.dir(env);
        lab.write(&format!("{dir}/main.tf"), main).write(&format!("{dir}/vms.tf"), vms);
    }

    pub fn machines(&self, lab: &Lab, env: &str) -> Vec<Machine> {
        let state = std::fs::read_to_string(lab.path(&self.state_file(env))).unwrap_or_default();
        let state: Value = serde_json::from_str(&state).unwrap_or_default();
        let instances = state["resources"][0]["instances"].as_array();
        instances.into_iter().flatten().map(|instance| self.machine(instance)).collect()
    }

    fn machine(&self, instance: &Value) -> Machine {
        let (key, id) = (&instance["index_key"], &instance["attributes"]["id"]);
        let input = &instance["attributes"]["input"]["value"];
        let (name, disk) = match self.shape {
            Shape::Plain => (key, id),
            Shape::Keyed | Shape::Counted => (&input["name"], id),
            Shape::Pooled => (key, input),
        };
        Machine {
            id: text(id),
            stack: self.stack.into(),
            name: text(name),
            address: address(key),
            aliases: self.aliases(key.as_str().unwrap_or_default()),
            disk: text(disk),
            tainted: instance["status"] == "tainted",
        }
    }

    fn aliases(&self, key: &str) -> Vec<String> {
        let Some((_, to)) = self.moved.iter().find(|(from, _)| from == key) else { return Vec::new() };
        let mut aliases = self.aliases(to);
        aliases.push(address(&to.as_str().into()));
        aliases.extend(self.hosts.iter().filter(|host| host.key == *to).map(|host| host.name.clone()));
        aliases
    }
}
