//! `env diff`, `graph` and `validate` on what is written and not yet applied.

use serde_json::{Value, json};

use crate::harness::{Lab, Run};
use crate::proxmox::cluster::Cluster;
use crate::upgrade::released_lab;

const STAGING: &str = "terraform/environments/staging/main.tf";
const APP1: &str = "memory = 2048, disk = 20";
const ONE: &str = "terraform/environments/one";

/// The differences of some kinds, as `name: first → second`.
fn differences(run: &Run, kinds: &[&str]) -> Vec<String> {
    let columns = run.first("table")["columns"].clone();
    let side = |row: &Value, index: usize| row[columns[index].as_str().unwrap()].to_string();
    let rows = run.rows().into_iter().filter(|row| kinds.contains(&row["kind"].as_str().unwrap()));
    rows.map(|row| format!("{} {} → {}", row["name"].as_str().unwrap(), side(&row, 2), side(&row, 3))).collect()
}

fn fill_in(lab: &Lab) {
    lab.sh("for root in terraform/environments/[sp][tr]*; do cp $root/terraform.tfvars.example $root/terraform.tfvars; done")
        .ok();
}

#[test]
fn an_edit_of_a_shipped_root_is_seen_with_no_token_provider_or_state() {
    let lab = Lab::repository();
    let edited =
        r#"memory = 4096, disk = 20, firmware = "uefi", data_disks = { scsi1 = { size = 9, mount = "/srv" } }"#;
    lab.edit(STAGING, APP1, edited).edit(STAGING, "dns2 =", "pi = { host = 41, type = \"lxc\" }\n    dns2 =");
    lab.append(
        STAGING,
        "import {\n  to = module.vms.proxmox_virtual_environment_vm.vm[\"app1\"]\n  id = \"pve1/1\"\n}\n",
    );
    let backend = "terraform {\n  backend \"http\" {\n    address = \"http://127.0.0.1:1/\"\n  }\n}\n";
    lab.write("terraform/environments/staging/backend.tf", backend);
    let expected = [
        r#"pi "no group" → null"#,
        r#"app1: data_disks {"scsi1":{"mount":"/srv","size":9}} → null"#,
        "app1: memory 4096 → 2048",
    ];

    // As in a fresh clone.
    let run = lab.json("env diff staging production").ok().says("its variable file may be missing");
    assert_eq!(differences(&run.says("node of app1, dns1, dns2"), &["host", "size"]), expected);

    fill_in(&lab);
    lab.commit();
    let run = lab.json("env diff staging production").ok();
    assert_eq!(differences(&run, &["host", "size"]), expected);
    assert!(differences(&run, &["hardware"]).contains(&r#"app1: bios "ovmf" → "seabios""#.into()), "{run}");
    assert_eq!(run.all("finding"), [Value::Null; 0]);
    lab.baobab("graph staging").ok().says("pi<br/>10.20.0.41").lacks("note:");

    assert_eq!(lab.sh("git status --short --ignored | grep -v -e .baobab/ -e tfvars$").stdout, "");
    lab.edit(STAGING, "memory = 4096", "memroy = 4096");
    for command in ["env diff production staging", "validate staging"] {
        lab.baobab(command).exits(1).says(r#"app1: unknown key "memroy""#);
    }
}

#[test]
fn disks_are_seen_in_a_released_lab_whose_output_has_none() {
    let lab = released_lab(1);
    fill_in(&lab);
    lab.append("baobab.yml", "terraform: { binary: tofu }\n");
    lab.edit(STAGING, APP1, "memory = 2048, disk = 30, cpu_type = \"host\", data_disks = { scsi2 = { size = 9 } }");
    let run = lab.json("env diff staging production").ok();
    let expected = [
        r#"app1: data_disks {"scsi2":{"size":9}} → null"#,
        "app1: disk 30 → 20",
        r#"app1: cpu.type "host" → "x86-64-v2-AES""#,
    ];
    assert_eq!(differences(&run, &["host", "size", "hardware"]), expected);
    assert_eq!(run.all("finding"), [Value::Null; 0]);
}

#[test]
fn what_only_a_provider_a_state_or_a_secret_knows_is_named_and_never_guessed() {
    const MAIN: &str = r#"
variable "from_base" {}
variable "late" {}
variable "fetched" { default = 1 }
data "http" "size" { url = "http://127.0.0.1:1/" }
resource "proxmox_vm_qemu" "db" {
  name       = "db"
  cipassword = "MARKER"
  cores      = var.from_base
  memory     = data.http.size.response_body
  sockets    = var.fetched
  balloon    = var.late
}
output "vms" {
  value = merge(yamldecode(file("../../NAME.yml")), { db = { ip = proxmox_vm_qemu.db.default_ipv4_address } })
}
"#;
    let lab = Lab::empty();
    let stacks = "stacks:\n  base: { dir: 'terraform/base', hosts: false, backend: { path: '{env}.tfstate' } }\n  \
                  main: { dir: 'terraform/environments/{env}', inputs: { from_base: base.cores, late: base.late } }\n";
    lab.write("baobab.yml", format!("{stacks}secrets: {{ TF_VAR_fetched: {{ command: [touch, asked] }} }}\n"));
    let base = "variable \"cores\" {}\nresource \"random_id\" \"it\" {}\n\
                output \"cores\" { value = tonumber(var.cores) }\noutput \"late\" { value = random_id.it.dec }\n";
    lab.write("terraform/base/main.tf", base).recording_playbook("site");
    for (name, size) in [("one", 1), ("two", 2)] {
        lab.write(&format!("terraform/environments/{name}/main.tf"), MAIN.replace("NAME", name).replace('\n', "\r\n"));
        lab.write(&format!("terraform/{name}.yml"), format!("web: {{ ip: 10.99.{size}.1, disk: {size} }}"));
        lab.write(&format!("environments/{name}/environment.yml"), format!("vars: {{ cores: {size} }}\n"));
    }
    let run = lab.json("env diff one two").ok().lacks("MARKER");
    assert_eq!(differences(&run, &["host", "size", "hardware"]), ["db: cores 1 → 2", "web: disk 1 → 2"]);
    let findings: Vec<Value> = run.all("finding").into_iter().filter(|finding| finding["area"] == "one").collect();
    assert_eq!(findings[0]["message"], "the sizes of web are seen only as far as the output has them");
    assert_eq!(findings[1]["details"], json!(["balloon of db", "memory of db", "sockets of db"]));
    assert!(findings[1]["verdict"] == "skipped" && !lab.exists("asked"));
}

#[test]
fn where_the_files_cannot_tell_the_generated_inventory_stands_in_and_says_why() {
    let lab = Lab::quick();
    lab.baobab("up lab --yes").ok();
    lab.baobab("env new one --from lab").ok();
    let (state, hosts) = (lab.read(Lab::STATE), lab.read(Lab::HOSTS));
    let output =
        "module \"far\" { source = \"git::http://127.0.0.1:1/vms.git\" }\noutput \"vms\" { value = module.far.vms }\n";
    lab.write(Lab::MAIN_TF, output);
    let run = lab
        .baobab("env diff lab one")
        .ok()
        .says("are those in environments/lab/inventory/hosts.yml, as of its last run");
    run.says("only a provider, a state or a secret can tell").says("No differences in what could be seen.");

    lab.write(&format!("{ONE}/more.tf.json"), r#"{ "data": { "http": { "it": { "url": "http://127.0.0.1:1/" } } } }"#);
    lab.write("environments/lab/inventory/host_vars/app1.yml", "pin: ENC[AES256_GCM,data:MARKER]\n");
    lab.write("environments/lab/inventory/manual.yml", "all: [\n");
    let run = lab.json("env diff lab one").ok().says("one has no generated ones").says("more.tf.json as plain HCL");
    run.says(r#"were not compared","details":["app1: pin"]"#).lacks("MARKER").says("Ansible can't read");
    assert_eq!([lab.read(Lab::STATE), lab.read(Lab::HOSTS)], [state, hosts]);
}

#[test]
fn what_is_worked_out_is_what_the_real_provider_plans() {
    let lab = Cluster::quick();
    let keys = r#"memory = 3072, disk = 21, sockets = 2, balloon = 512, machine = "q35", firmware = "uefi", tpm = true,
        pci = ["igpu"], usb = ["tuner"], startup = { order = 3 }, nics = [{ bridge = "vmbr1", dhcp = true, mtu = 1400 }]"#;
    lab.edit(STAGING, APP1, keys);
    let run = lab.json("env diff staging production").ok();
    assert_eq!(lab.order(json!(["sent"])), json!([]));

    lab.baobab("tf staging -- plan -out plan").ok();
    let plan: Value = serde_json::from_str(&lab.baobab("tf staging -- show -json plan").ok().stdout).unwrap();
    let app1 = plan["resource_changes"].as_array().unwrap().iter().find(|change| change["index"] == "app1").unwrap();
    let rows = run.rows().into_iter().filter(|row| row["kind"] == "hardware" || row["kind"] == "size");
    let rows: Vec<Value> = rows.collect();
    assert!(rows.len() >= 12, "{run}");
    for row in rows {
        let path = row["name"].as_str().unwrap().strip_prefix("app1: ").unwrap();
        let planned = match row["kind"] == "size" {
            true => &plan["output_changes"]["vms"]["after"]["app1"],
            false => &app1["change"]["after"],
        };
        assert_within(&row["staging"], path.split('.').fold(planned, step), path);
    }
}

/// In a plan, a lone block is a list too.
fn step<'a>(planned: &'a Value, key: &str) -> &'a Value {
    match key.parse::<usize>() {
        Ok(index) => &planned[index],
        Err(_) => &planned.get(0).unwrap_or(planned)[key],
    }
}

/// The provider adds its defaults.
fn assert_within(worked_out: &Value, planned: &Value, path: &str) {
    match worked_out.as_object() {
        Some(values) => values.iter().for_each(|(key, value)| assert_within(value, step(planned, key), path)),
        None => assert_eq!(worked_out, planned, "{path}"),
    }
}
