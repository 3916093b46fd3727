//! ansible.cfg, the agent, jump hosts, ssh's own configuration and shared connections.

use super::Row;

const OWN: &str = "[defaults]\nremote_user = alice\nremote_port = 2222\nprivate_key_file = keys/id\n";
const SSH_CONFIG: &str = "../home/.ssh/config";
const MANY: [&str; 8] = ["k1", "k2", "k3", "k4", "k5", "k6", "k7", "other"];
/// Tells the machine the timeout that ssh ends up with. A shared connection would tell that of whoever opened it.
const TELLING_SSH: &str = r#"#!/bin/sh
exec ssh -o ControlMaster=no -o "SetEnv=SEEN=$(ssh -G "$@" | sed -n 's/^connecttimeout //p')" "$@""#;
const BEHIND_TWO: &str = "a ansible_host=inner.lan ansible_ssh_common_args='-J 10.99.0.8'
b ansible_host=inner.lan ansible_ssh_common_args='-J 10.99.0.9'\n";
const ALIASES: &str =
    "Host a\n Hostname inner.lan\n ProxyJump 10.99.0.8\nHost b\n Hostname inner.lan\n ProxyJump 10.99.0.9\n";
const APART: [&str; 2] = ["a 10.99.0.1:22 me usual: -", "b 10.99.0.2:22 me usual: -"];

/// One after the other, so that the second would find the first one's socket.
fn in_turn(row: Row) -> Row {
    row.play("hosts: all, serial: 1").outright(&APART)
}

fn behind_two() -> Row {
    in_turn(Row::kept().file("hosts.ini", BEHIND_TWO))
}

rows! {
    cfg_sets_the_user_port_and_key: Row::made().cfg(OWN).before("mkdir keys; mv ~/other keys/id; rm ~/.ssh/id_ed25519")
        .shows("a 10.99.0.1:2222 alice other");
    cfg_in_a_subfolder: Row::made().run_in("ansible").file("ansible/ansible.cfg", OWN).cfg("[defaults]\nremote_user = bob\n")
        .before("mkdir ansible/keys; mv ~/other ansible/keys/id; rm ~/.ssh/id_ed25519").shows("2222 alice other");
    cfg_by_its_variable: Row::made().env("ANSIBLE_CONFIG", "conf/lab.cfg").file("conf/lab.cfg", OWN)
        .cfg("[defaults]\nremote_user = bob\n").before("mkdir conf/keys; mv ~/other conf/keys/id; rm ~/.ssh/id_ed25519")
        .shows("2222 alice other");
    cfg_in_the_home_folder: Row::made().file("../home/.ansible.cfg", "[defaults]\nremote_user = bob\n").shows("22 bob");
    cfg_of_a_folder_that_anybody_can_write_to_is_passed_over: Row::made().cfg("[defaults]\nremote_user = bob\n")
        .before("chmod 777 .").shows("22 me");
    environment_beats_the_cfg: Row::made().cfg("[defaults]\nremote_user = bob\n").env("ANSIBLE_REMOTE_USER", "alice")
        .env("ANSIBLE_SSH_ARGS", "-o SetEnv=SEEN=environment").shows("alice usual: - environment");
    cfg_ssh_args: Row::made().cfg("[ssh_connection]\nssh_args = -o SetEnv=SEEN=cfg -o Port=2222 -l bob\n")
        .shows("2222 bob usual: - cfg");
    cfg_ssh_args_name_a_config_by_a_relative_path: Row::made().run_in("ansible")
        .file("ansible/ansible.cfg", "[ssh_connection]\nssh_args = -F ssh.cfg\n")
        .file("ansible/ssh.cfg", "Host 10.99.0.*\n User alice\n Port 2222\n").shows("2222 alice");
    cfg_timeout: Row::made().file("telling-ssh", TELLING_SSH)
        .cfg("[defaults]\ntimeout = 77\n[ssh_connection]\nssh_executable = @LAB@/telling-ssh\n").shows("- 77");
    variable_timeout: Row::made().file("telling-ssh", TELLING_SSH)
        .file("@INV@/group_vars/all.yml", "{ ansible_ssh_executable: '@LAB@/telling-ssh', ansible_ssh_timeout: 66 }")
        .shows("- 66");
    cfg_timeout_outlasts_a_slow_way: Row::made().cfg("[defaults]\ntimeout = 60\n").limit("a")
        .file("@INV@/host_vars/a.yml", "ansible_ssh_common_args: -o ProxyCommand='sh -c \"sleep 17; exec ssh -W %h:%p 10.99.0.8\"'")
        .shows("a 10.99.0.1");
    agent_alone_has_the_key: Row::made().agent(&["k1", "k2", "other"]).before("rm ~/other* ~/.ssh/id_ed25519*")
        .shows("me other");
    agent_with_many_keys_and_the_named_one_last: Row::made().agent(&MANY).cfg("[defaults]\nprivate_key_file = ~/other\n")
        .shows("me other");
    agent_with_many_keys_and_identities_only: Row::made().agent(&MANY[..7])
        .file(SSH_CONFIG, "IdentitiesOnly yes\nIdentityFile ~/other\n").shows("me other");
    agent_has_the_key_where_the_named_one_is_refused: Row::made().agent(&["k1", "other"])
        .cfg("[defaults]\nprivate_key_file = ~/k1\n").shows("me other");
    agent_is_forwarded: Row::made().agent(&["k1", "other"]).cfg("[ssh_connection]\nssh_args = -o ForwardAgent=yes\n")
        .site("- { hosts: all, gather_facts: false, tasks: [raw: 'record {{ inventory_hostname }} $(ssh-add -l | wc -l)'] }\n")
        .shows(": 2");
    jump_host: Row::made().shows("b 10.99.0.2")
        .file("@INV@/host_vars/b.yml", "{ ansible_ssh_host: inner.lan, ansible_ssh_common_args: -J alice@10.99.0.9:2222 }");
    two_jump_hosts_in_a_row: Row::kept().shows("a 10.99.0.2")
        .file("hosts.ini", "a ansible_host=inner.lan ansible_ssh_extra_args='-o ProxyJump=10.99.0.8,10.99.0.9'\n");
    ssh_config_aliases: Row::kept().file("hosts.ini", "nas\nb ansible_host=pi\n")
        .file(SSH_CONFIG, "Host nas\n Hostname 10.99.0.3\n User bob\n Port 2222\nHost pi\n Hostname 10.99.0.2\n IdentityFile ~/other\n")
        .shows("nas 10.99.0.3:2222 bob").shows("b 10.99.0.2:22 me other");
    always ssh_config_for_generated_hosts: Row::made().before("rm ~/.ssh/id_ed25519")
        .file(SSH_CONFIG, "Host 10.99.0.1 10.99.0.2\n User alice\n ProxyJump 10.99.0.8\nHost *\n IdentityFile ~/other\n")
        .shows("a 10.99.0.1:22 alice other");
    ssh_config_aliases_with_one_address: Row::kept().file("hosts.ini", "a\nb\n").file(SSH_CONFIG, ALIASES)
        .play("hosts: all, serial: 1").shows(APART[0]).shows(APART[1]);
    two_names_of_one_machine: Row::kept().shows("a 10.99.0.1:22 me usual").shows("b 10.99.0.1:22 me other")
        .file("hosts.ini", "a ansible_host=10.99.0.1\nb ansible_host=10.99.0.1 ansible_private_key_file=~/other\n")
        .cfg("[ssh_connection]\nssh_args = -o ControlMaster=no\n");
    one_address_behind_two_jump_hosts: behind_two();
    control_path_in_the_cfg: behind_two().cfg("[ssh_connection]\ncontrol_path = %(directory)s/%%h-%%r\n");
    control_path_in_the_cfgs_ssh_args: behind_two()
        .cfg("[ssh_connection]\nssh_args = -o ControlMaster=auto -o ControlPersist=60s -o ControlPath=~/%h\n");
    control_path_as_ssh_s_own_flag: in_turn(Row::made())
        .cfg("[ssh_connection]\nssh_args = -o ControlMaster=auto -o ControlPersist=60s -S ~/one\n");
    control_path_in_a_variable: in_turn(Row::made()).file("@INV@/group_vars/all.yml", "ansible_control_path: ~/one");
    control_path_in_common_args: in_turn(Row::made())
        .file("@INV@/group_vars/all.yml", "ansible_ssh_common_args: -o ControlPath=~/one");
    control_path_in_a_plays_ssh_args: in_turn(Row::made())
        .play("hosts: all, serial: 1, vars: { ansible_ssh_args: -o ControlMaster=auto -o ControlPersist=60s -o ControlPath=~/one }");
    control_path_in_ssh_config: behind_two().cfg("[ssh_connection]\nssh_args = -C\n")
        .file(SSH_CONFIG, "ControlMaster auto\nControlPersist 60s\nControlPath ~/%r@%h:%p\n");
    control_socket_that_another_lab_left: in_turn(Row::made()).cfg("[ssh_connection]\ncontrol_path = ~/%%h\n")
        .before("ssh -fN -M -S ~/10.99.0.1 10.99.0.3");
    delegation_to_one_address_behind_two_jump_hosts: Row::kept().file("hosts.ini", BEHIND_TWO)
        .site("- { hosts: a, gather_facts: false, tasks: [RECORD, { block: [RECORD], delegate_to: b }] }\n")
        .outright(&["a 10.99.0.1:22 me usual: -", "a 10.99.0.2:22 me usual: -"]);
    added_hosts_with_one_address: Row::kept().site("- hosts: localhost\n  gather_facts: false\n  tasks:
    - add_host: { name: 'n{{ item }}', groups: new, ansible_host: inner.lan, ansible_ssh_common_args: '-J 10.99.0.{{ item }}' }
      loop: [8, 9]
- { hosts: new, serial: 1, gather_facts: false, tasks: [RECORD] }\n")
        .outright(&["n8 10.99.0.1:22 me usual: -", "n9 10.99.0.2:22 me usual: -"]);
}
