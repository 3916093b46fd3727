//! The smallest lab that uses the real tools: one environment, `lab`, whose machines are `terraform_data`
//! and whose hosts are the local machine.

use super::Lab;

const MAIN: &str = r#"resource "terraform_data" "vm" {
  for_each         = local.vms
  input            = each.value.ip
  triggers_replace = try(each.value.generation, 0)
}

output "vms" {
  value = { for name, vm in local.vms : name => merge(
    { for key, value in vm : key => value if key != "generation" },
    { vars = merge({ ansible_connection = "local" }, try(vm.vars, {})) },
  ) }
}
"#;

/// `raw` starts no Python, which makes it the cheapest task. More tasks can be appended.
const PLAYBOOK: &str = r#"- name: STEP
  hosts: baobab_hosts
  gather_facts: false
  tasks:
    - name: Record the run
      ansible.builtin.raw: echo STEP {{ inventory_hostname }} >> "$HOME/ran"
      changed_when: false
"#;

impl Lab {
    pub const MAIN_TF: &str = "terraform/environments/lab/main.tf";
    pub const VMS_TF: &str = "terraform/environments/lab/vms.tf";
    pub const STATE: &str = "terraform/environments/lab/terraform.tfstate";
    pub const SETTINGS: &str = "environments/lab/environment.yml";
    pub const HOSTS: &str = "environments/lab/inventory/hosts.yml";

    /// Has app1 (10.99.0.21, group web) and dns1 (10.99.0.11, group dns), bootstrap.yml and site.yml.
    pub fn quick() -> Self {
        let lab = Self::empty();
        lab.write(Self::MAIN_TF, MAIN).write(Self::SETTINGS, "");
        lab.write("playbooks/group_vars/all.yml", "ansible_python_interpreter: \"{{ ansible_playbook_python }}\"\n");
        lab.set_vms(&[
            r#"app1 = { ip = "10.99.0.21", groups = ["web"] }"#,
            r#"dns1 = { ip = "10.99.0.11", groups = ["dns"] }"#,
        ]);
        lab.recording_playbook("bootstrap").recording_playbook("site");
        lab
    }

    /// Adds the zone lab.test, which no server is asked about.
    pub fn with_dns(self) -> Self {
        self.append(Self::SETTINGS, "dns:\n  zone: lab.test\n  verify: false\n");
        self
    }

    /// One line of HCL a host. Raising its `generation` replaces its machine.
    pub fn set_vms(&self, vms: &[&str]) -> &Self {
        let lines: String = vms.iter().map(|vm| format!("    {vm}\n")).collect();
        self.write(Self::VMS_TF, format!("locals {{\n  vms = {{\n{lines}  }}\n}}\n"))
    }

    pub fn add_vm(&self, vm: &str) -> &Self {
        self.edit(Self::VMS_TF, "vms = {\n", &format!("vms = {{\n    {vm}\n"))
    }

    /// Writes playbooks/STEP.yml, which notes each host that it runs on.
    pub fn recording_playbook(&self, step: &str) -> &Self {
        self.write(&format!("playbooks/{step}.yml"), PLAYBOOK.replace("STEP", step))
    }

    /// What ran since the last call, sorted: `["bootstrap app1", "site app1", …]`.
    pub fn ran(&self) -> Vec<String> {
        let record = self.home.join("ran");
        let mut lines: Vec<String> =
            std::fs::read_to_string(&record).unwrap_or_default().lines().map(Into::into).collect();
        std::fs::write(record, "").unwrap();
        lines.sort();
        lines
    }
}
