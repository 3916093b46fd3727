//! Where secrets come from, and that they turn up nowhere.

use std::os::unix::fs::PermissionsExt;

use crate::harness::{Lab, wait_until};
use crate::state::{PASSWORD, state_server};

const VAULT: &str = "environments/lab/inventory/group_vars/all/vault.yml";
const SITE: &str = "playbooks/site.yml";
const VAULT_PASSWORD: &str = "password-marker-03b9";
const FROM_VAULT: &str = "vault-marker-5f2a91c4";
const FROM_COMMAND: &str = "command-marker-\"8d07<e6b3";
const FROM_ENV: &str = "env-marker-b41c77a9";

const SOURCES: &str = r#"vault:
  file: "environments/{env}/inventory/group_vars/all/vault.yml"
secrets:
  TF_VAR_token: { vault: vault_token }
  SERVICE_KEY: { command: [../manager, service] }
  OTHER: { env: LAB_OTHER }
"#;

/// The provisioner is as careless as a tool can be. It also notes what it got, and the plan's mode.
const CARELESS_TF: &str = r#"variable "token" {
  type      = string
  sensitive = true
  ephemeral = true
}

resource "terraform_data" "careless" {
  provisioner "local-exec" {
    command = <<-SH
      echo "terraform saw $TF_VAR_token $SERVICE_KEY $OTHER $TF_HTTP_PASSWORD"
      printf %s "$TF_VAR_token" | base64 >&2
      printf %s "$TF_VAR_token $SERVICE_KEY $OTHER" | sha256sum > "$HOME/terraform-got"
      find ../../../.baobab -name '*.tfplan' -printf '%m\n' > "$HOME/plan-mode"
    SH
  }
}
"#;

const CARELESS_TASKS: &str = r#"    - name: Print them
      ansible.builtin.debug:
        msg: "ansible saw {{ vault_token }} {{ lookup('env', 'SERVICE_KEY') }} {{ lookup('env', 'OTHER') }}"
    - name: Fail with them
      ansible.builtin.fail:
        msg: "ansible failed with {{ vault_token }} {{ lookup('env', 'BAOBAB_VAULT_PASSWORD_0') }}"
      when: inventory_hostname == 'app1' and fails is defined
"#;

/// Prints each file below the given paths that holds the text on its input, be it in a zip archive or in base64.
const SEARCH: &str = r#"
import base64, io, pathlib, re, sys, zipfile
def holds(data, marker):
    if zipfile.is_zipfile(io.BytesIO(data)):
        archive = zipfile.ZipFile(io.BytesIO(data))
        return any(holds(archive.read(name), marker) for name in archive.namelist())
    blobs = (blob for blob in re.findall(rb"[A-Za-z0-9+/]{20,}", data) if len(blob) % 4 != 1)
    return marker in data or any(holds(base64.b64decode(blob + b"=="), marker) for blob in blobs)
marker = sys.stdin.buffer.read()
for top in sys.argv[1:]:
    for path in sorted(pathlib.Path(top).rglob("*")):
        if path.is_file() and holds(path.read_bytes(), marker):
            print(path)
"#;

pub fn files_holding(lab: &Lab, marker: &str) -> Vec<String> {
    let search = lab.program("python3 -c").arg(SEARCH).arg(".").arg("../home").arg("../tmp");
    search.stdin(marker).run().ok().stdout.lines().map(String::from).collect()
}

fn mode(lab: &Lab, path: &str) -> u32 {
    lab.path(path).metadata().unwrap().permissions().mode() & 0o777
}

/// One secret from each source. The password manager notes each call, and the Vault password is in ../password.
fn lab_with_secrets() -> Lab {
    let mut lab = Lab::quick();
    lab.remove("playbooks/bootstrap.yml").append(Lab::SETTINGS, SOURCES);
    lab.write("terraform/environments/lab/careless.tf", CARELESS_TF).append(SITE, CARELESS_TASKS);
    lab.script("../manager", &format!("echo \"$1\" >> \"$HOME/asked\"; echo '{FROM_COMMAND}'"));
    lab.write("../password", format!("{VAULT_PASSWORD}\r\n")).write(VAULT, format!("vault_token: {FROM_VAULT}\n"));
    lab.sh(&format!("ansible-vault encrypt --vault-password-file ../password {VAULT} && mkdir ../tmp")).ok();
    lab.set_env("LAB_OTHER", FROM_ENV);
    lab.set_env("TMPDIR", lab.path("../tmp"));
    lab
}

/// Puts scripts before the real tools that note their arguments in ~/command-lines.
fn note_command_lines(lab: &mut Lab) {
    for tool in ["terraform", "ansible-playbook"] {
        let real = lab.sh(&format!("command -v {tool}")).ok().stdout;
        let body = format!("echo \"$@\" >> \"$HOME/command-lines\"; exec {} \"$@\"", real.trim());
        lab.script(&format!("../spies/{tool}"), &body);
    }
    let path = lab.sh("printf %s \"$PATH\"").stdout;
    lab.set_env("PATH", format!("{}:{path}", lab.path("../spies").display()));
}

#[test]
fn a_planted_secret_is_in_no_command_line_output_event_log_or_file() {
    let mut lab = lab_with_secrets();
    let (_server, backend) = state_server(&lab);
    lab.write("terraform/environments/lab/backend.tf", backend).script("../state-password", "cat ../server/password");
    lab.edit(Lab::SETTINGS, "vault:\n", "vault:\n  password_file: ../password\n");
    lab.append(Lab::SETTINGS, "  TF_HTTP_PASSWORD: { command: [../state-password] }\n");
    lab.append(Lab::SETTINGS, "  TF_HTTP_USERNAME: { env: LAB_USER }\nhooks:\n  after_apply: [[../hook]]\n");
    lab.script("../hook", "echo \"the hook saw $SERVICE_KEY and token <$TF_VAR_token>\"");
    note_command_lines(&mut lab);
    lab.set_env("LAB_USER", "lab");
    // Merely sensitive, so Terraform puts it in plans. That shows that the search can find things.
    lab.append(Lab::MAIN_TF, "variable \"control\" {\n  sensitive = true\n}\n");
    lab.set_env("TF_VAR_control", "control-marker-91aa");

    let runs = [
        lab.baobab("-v plan lab --out next.baobab-plan").ok(),
        lab.baobab("-v up lab --plan next.baobab-plan")
            .ok()
            .says("terraform saw [secret] [secret] [secret] [secret]")
            .says("the hook saw [secret] and token <>")
            .says("ansible saw [secret] [secret] [secret]"),
        lab.json("-v deploy lab -- -vvv -e fails=true").exits(1).says("ansible failed with [secret] [secret]"),
        lab.baobab("tf lab -- apply -auto-approve -replace=terraform_data.careless")
            .ok()
            .says("terraform saw [secret]"),
        lab.json("-v destroy lab --confirm").ok(),
    ];
    let sent = lab.program("sha256sum").stdin(&format!("{FROM_VAULT} {FROM_COMMAND} {FROM_ENV}")).run();
    assert_eq!(lab.read("../home/terraform-got"), sent.stdout);
    assert_eq!(lab.read("../home/asked").lines().count(), runs.len(), "each run asks once");

    assert!(lab.read("../home/command-lines").contains("apply"));
    lab.write("../home/output", runs.map(|run| run.text()).concat());
    assert_eq!(files_holding(&lab, "control-marker"), ["next.baobab-plan"]);
    // The command's secret is looked for by its start, which no escaping changes.
    for marker in [VAULT_PASSWORD, FROM_VAULT, "command-marker", FROM_ENV, PASSWORD] {
        assert_eq!(files_holding(&lab, marker), [""; 0], "{marker}");
    }
}

#[test]
fn the_vault_password_is_asked_for_once_and_files_that_may_hold_secrets_are_private() {
    let lab = lab_with_secrets();
    let mut terminal = lab.call("up lab").pty();
    terminal.expect("Vault password for lab");
    wait_until("the echo is off", || !terminal.echoes());
    terminal.press(&format!("{VAULT_PASSWORD}\n")).answer("[y/N]", "y");
    terminal.wait().ok();
    assert_eq!(terminal.raw().matches("Vault password").count(), 1);
    assert!(!terminal.raw().contains("-marker-"));
    assert_eq!(lab.ran(), ["site app1", "site dns1"]);
    assert_eq!(files_holding(&lab, "-marker-"), [""; 0]);

    let with_password = |args: &str| lab.call(args).env("ANSIBLE_VAULT_PASSWORD_FILE", lab.path("../password")).run();
    with_password("destroy lab --confirm").ok();
    with_password("plan lab --out next.baobab-plan").ok();
    assert_eq!((mode(&lab, ".baobab"), mode(&lab, "next.baobab-plan")), (0o700, 0o600));
    assert_eq!(lab.read("../home/plan-mode"), "600\n");
    assert_eq!(lab.sh("stat -c %a .baobab/envs/lab/stacks/*/state-copies/*").ok().stdout, "600\n");
    assert_eq!(lab.sh("find .baobab/envs/lab/scratch ../tmp -mindepth 1").ok().stdout, "");
}

#[test]
fn a_secret_that_cannot_be_had_is_named_before_any_change() {
    let lab = lab_with_secrets();
    lab.baobab("up lab --yes").exits(1).says(VAULT).says("vault.password_file");
    lab.edit(Lab::SETTINGS, "vault:\n", "vault:\n  password_file: ../wrong\n").write("../wrong", "not-the-password");
    lab.baobab("up lab --yes").exits(1).says("can't be opened").lacks("not-the-password");

    lab.edit(Lab::SETTINGS, "../wrong", "../password").edit(Lab::SETTINGS, "LAB_OTHER", "LAB_UNSET");
    lab.edit(Lab::SETTINGS, "vault_token", "vault_tokn");
    lab.script("../manager", "echo half-a-secret; echo 'the store is locked' >&2; exit 1");
    lab.baobab("up lab --yes")
        .exits(1)
        .says("the secret OTHER comes from LAB_UNSET, which is not set")
        .says("the command for the secret SERVICE_KEY failed")
        .says("the store is locked")
        .lacks("half-a-secret")
        .says("the secret TF_VAR_token comes from vault_tokn");
    assert!(!lab.exists(Lab::STATE));
}

#[test]
fn a_stacks_own_vars_reach_it_alone_and_beat_every_file() {
    let lab = Lab::empty();
    let root = "variable \"site\" {}\nvariable \"racks\" {\n  type = any\n  default = []\n}\n\
                output \"got\" {\n  value = jsonencode([var.site, var.racks])\n}\n";
    lab.write("baobab.yml", "").write("site/main.tf", root).write("site/terraform.tfvars", "site = \"file\"\n");
    lab.write("playbooks/site.yml", "- hosts: localhost\n  gather_facts: false\n").write(
        Lab::SETTINGS,
        "vars: { racks: [shared] }\nstacks:\n  south: { dir: site, hosts: false, backend: { path: s.tfstate } }\n  \
         north:\n    dir: site\n    hosts: false\n    backend: { path: n.tfstate }\n    \
         vars: { site: \"${north}\", racks: [1, null] }\n",
    );
    lab.baobab("up lab --yes").ok();
    lab.baobab("tf lab --stack north -- output -raw got").ok().says(r#"["${north}",[1,null]]"#);
    lab.baobab("tf lab --stack south -- output -raw got").ok().says(r#"["file",["shared"]]"#);

    lab.baobab("plan lab --out next").ok();
    lab.edit(Lab::SETTINGS, "${north}", "east");
    lab.baobab("up lab --plan next").exits(3).says("environment.yml has changed");
    lab.edit(Lab::SETTINGS, "site: \"", "sitte: \"");
    for command in ["validate lab", "up lab --yes"] {
        let run = lab.baobab(command).exits(1).says("the stack north sets sitte, which site doesn't declare");
        run.says("environment.yml:8").says("did you mean site?");
    }
}
