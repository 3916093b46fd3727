//! Vault, and what Ansible asks on a terminal.

use super::Row;

/// The hosts' user and a value, in a file that `password` opens.
fn vaulted() -> Row {
    Row::made()
        .file("password", "open sesame\n")
        .file("playbooks/group_vars/all.yml", "{ v: from the vault, ansible_user: alice }")
        .before("env -u ANSIBLE_VAULT_PASSWORD_FILE ANSIBLE_CONFIG=~/none.cfg ansible-vault encrypt --vault-password-file password playbooks/group_vars/all.yml")
        .file("../home/none.cfg", "")
        .shows("alice usual: from the vault")
}

const BECOMING: &str = "- { hosts: all, gather_facts: false, become: true, become_user: bob,
    tasks: [raw: 'record {{ inventory_hostname }} $TYPED'] }\n";

fn becoming(row: Row) -> Row {
    row.site(BECOMING).shows(": root-word")
}

fn as_carol(row: Row) -> Row {
    row.play("hosts: all, remote_user: carol").shows("b 10.99.0.2:22 carol")
}

rows! {
    vault_password_file: vaulted().cfg("[defaults]\nvault_password_file = password\n");
    vault_password_file_by_its_variable: vaulted().env("ANSIBLE_VAULT_PASSWORD_FILE", "password");
    vault_password_script: vaulted().cfg("[defaults]\nvault_password_file = tell\n")
        .file("tell", "#!/bin/sh\necho open sesame");
    vault_ids: vaulted().cfg("[defaults]\nvault_identity_list = all@password, db@keys-client\n")
        .file("keys-client", "#!/bin/sh\necho \"word of $2\"").file("@INV@/host_vars/b.yml", "v: of db\n")
        .before("ansible-vault encrypt --encrypt-vault-id db environments/lab/inventory/host_vars/b.yml")
        .shows("b 10.99.0.2:22 alice usual: of db");
    vault_single_values: Row::made().cfg("[defaults]\nvault_password_file = password\n").file("password", "word\n")
        .before("mkdir playbooks/group_vars; ansible-vault encrypt_string bob --name ansible_user > playbooks/group_vars/all.yml")
        .shows("22 bob");
    vault_extra_vars: Row::made().cfg("[defaults]\nvault_password_file = password\n").file("password", "word\n")
        .file("secret.yml", "{ target: db, v: hidden }").before("ansible-vault encrypt secret.yml")
        .extra_vars(&["@secret.yml"]).play("hosts: '{{ target }}'").shows("b 10.99.0.2:22 me usual: hidden");
    vault_password_after_the_dashes: Row::kept().file("password", "word\n").file("group_vars/all.yml", "v: hidden")
        .before("ansible-vault encrypt --vault-password-file password group_vars/all.yml")
        .arguments("--vault-id password").shows("hidden");
    ask_vault_pass: vaulted().cfg("[defaults]\nask_vault_pass = True\n").types("vault", "open sesame");
    vault_id_that_prompts: vaulted().cfg("[defaults]\nvault_identity_list = all@prompt\n").types("vault", "open sesame");
    become_ask_pass: becoming(Row::made()).cfg("[privilege_escalation]\nbecome_ask_pass = True\n")
        .types("become", "root-word");
    become_password_asked_after_the_dashes: becoming(Row::kept()).arguments("-K").types("become", "root-word");
    become_password_file: becoming(Row::made()).cfg("[defaults]\nbecome_password_file = word\n").file("word", "root-word\n");
    both_questions: becoming(Row::made()).file("playbooks/group_vars/all.yml", "ansible_user: alice").file("password", "open sesame\n")
        .before("ansible-vault encrypt --vault-password-file password playbooks/group_vars/all.yml")
        .before("printf '[defaults]\\nask_vault_pass = True\\n[privilege_escalation]\\nbecome_ask_pass = True\\n' > ansible.cfg")
        .types("become", "root-word").types("vault", "open sesame").shows("22 alice");
    ask_pass: as_carol(Row::made()).cfg("[defaults]\nask_pass = True\n").types("ssh", "letmein");
    ssh_password_asked_after_the_dashes: as_carol(Row::kept()).arguments("-k").types("ssh", "letmein");
    ssh_password_in_a_variable: as_carol(Row::made()).file("@INV@/group_vars/all.yml", "ansible_password: letmein");
    ssh_password_file: as_carol(Row::made()).cfg("[defaults]\nconnection_password_file = word\n").file("word", "letmein\n");
    become_password_is_the_ssh_password_unless_another_is_typed: Row::made().cfg("[defaults]\nask_pass = True\nremote_user = carol
[privilege_escalation]\nbecome_ask_pass = True\n").site(BECOMING).types("become", "").types("ssh", "letmein").shows(": letmein");
    vars_prompt: Row::made().play("hosts: all, vars_prompt: [{ name: v, prompt: The site's password, default: none }]")
        .types("site", "{typed}").shows(": {typed}");
    vars_prompt_names_the_hosts: Row::made().play("hosts: '{{ target }}', vars_prompt: [{ name: target, prompt: Whose password }]")
        .types("whose", "db").shows("b 10.99.0.2");
    vars_prompt_with_no_terminal: Row::made().play("hosts: all, vars_prompt: [{ name: v, default: usual }]").shows(": usual");
}
