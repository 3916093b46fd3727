//! Where values come from, those that say how a host is reached among them.

use super::Row;

const WITH_ROLE: &str = "- { hosts: all, gather_facts: false, roles: [common], tasks: [RECORD] }\n";
const DEFAULTS: &str = "playbooks/roles/common/defaults/main.yml";
/// With it, the machine itself can only be reached through the jump host.
const INNER: &str = "ansible_ssh_host: inner.lan\n";
const PROXY: &str =
    "ansible_ssh_common_args: -o ProxyCommand='ssh -W %h:%p 10.99.0.{{ 8 if inventory_hostname == \"a\" else 9 }}'\n";

rows! {
    beside_the_inventory_and_the_playbook: Row::made().records("{{ w }} {{ x }} {{ y }}")
        .file("@INV@/group_vars/all.yml", "{ w: inv-all, x: inv-all, y: inv-all }")
        .file("playbooks/group_vars/all/main.yml", "{ w: play-all, x: play-all, ansible_user: alice }")
        .file("@INV@/group_vars/web", "x: inv-web").file("playbooks/host_vars/b.json", r#"{"ansible_port": 2222}"#)
        .shows("a 10.99.0.1:22 alice usual: play-all inv-web inv-all").shows("b 10.99.0.2:2222");
    beside_an_imported_playbook: Row::made().site("- import_playbook: more/web.yml\n")
        .file("playbooks/more/web.yml", "- { hosts: web, gather_facts: false, tasks: [RECORD] }\n")
        .file("playbooks/more/group_vars/web.yml", "{ v: imported, ansible_user: bob }")
        .shows("bob usual: imported");
    extra_from_a_file_a_pair_and_json_in_order: Row::made().records("{{ w }} {{ x }} {{ y + 1 }} {{ z }}")
        .extra_vars(&["@vars/lab.yml", "x=pair z='two words'", r#"{"y": 1}"#])
        .file("vars/lab.yml", "{ w: '{{ inventory_hostname }}', x: file, y: 5 }").shows(": a pair 2 two words");
    extra_names_the_hosts: Row::made().play("hosts: '{{ target }}'").extra_vars(&["target=db"]).shows("b 10.99.0.2");
    extra_after_the_dashes_names_the_hosts: Row::kept().play("hosts: \"{{ target | default('a') }}\"")
        .arguments("-e target=b").shows("b 10.99.0.2");
    extra_after_the_dashes_beats_the_settings: Row::kept().extra_vars(&["v=settings ansible_user=bob"])
        .file("typed.yml", "v: typed\n").arguments("--extra-vars @typed.yml").shows("bob usual: typed");
    extra_says_how_to_connect: Row::made()
        .extra_vars(&["ansible_user=alice ansible_port=2222 ansible_ssh_private_key_file=~/other"])
        .before("rm ~/.ssh/id_ed25519").shows("a 10.99.0.1:2222 alice other");
    extra_gives_ssh_args: Row::made().extra_vars(&[r#"{"ansible_ssh_args": "-o SetEnv=SEEN=extra -o User=bob"}"#])
        .shows("bob usual: - extra");
    extra_fills_a_connection_variable: Row::made().extra_vars(&["who=bob"])
        .file("@INV@/group_vars/all.yml", "ansible_user: '{{ who }}'").shows("22 bob");
    extra_names_a_role_and_a_vars_file: Row::made().extra_vars(&["kind=common"])
        .site("- { hosts: all, gather_facts: false, vars_files: ['{{ kind }}.yml'], roles: ['{{ kind }}'] }\n")
        .file("playbooks/common.yml", "v: chosen").file("playbooks/roles/common/tasks/main.yml", "- RECORD\n")
        .shows("chosen");
    user_key_and_arguments_after_the_dashes: Row::kept()
        .arguments("-u alice --private-key ~/other --ssh-common-args='-o SetEnv=SEEN=typed'")
        .shows("alice other: - typed");
    play_vars_set_the_user_and_port: Row::made().play("hosts: all, vars: { ansible_user: bob, ansible_port: 2222 }")
        .shows("10.99.0.1:2222 bob");
    play_vars_set_ssh_args: Row::made().play("hosts: all, vars: { ansible_ssh_args: -o SetEnv=SEEN=play }")
        .shows("- play");
    vars_files_set_the_proxy: Row::made().play("hosts: all, vars_files: [way.yml]").file("playbooks/way.yml", PROXY)
        .file("@INV@/group_vars/all.yml", INNER).shows("a 10.99.0.1").shows("b 10.99.0.2");
    role_defaults_set_the_proxy: Row::made().site(WITH_ROLE).file(DEFAULTS, PROXY)
        .file("@INV@/group_vars/all.yml", INNER).shows("a 10.99.0.1").shows("b 10.99.0.2");
    role_defaults_set_the_user_port_and_key: Row::made().site(WITH_ROLE).before("rm ~/.ssh/id_ed25519")
        .file(DEFAULTS, "{ ansible_user: alice, ansible_port: 2222, ansible_private_key_file: ~/other }")
        .file("@INV@/host_vars/b.yml", "ansible_user: bob").shows("a 10.99.0.1:2222 alice other").shows("2222 bob");
    task_and_set_fact_change_the_connection: Row::made().site("- hosts: a\n  gather_facts: false\n  tasks:
    - RECORD
    - { block: [RECORD], vars: { ansible_ssh_args: -o SetEnv=SEEN=task, ansible_user: bob } }
    - set_fact: { ansible_port: 2222 }
    - RECORD\n").shows("bob usual: - task").shows(":2222");
    keywords_set_the_user_and_port: Row::made().play("hosts: all, remote_user: alice, port: 2222")
        .file("@INV@/host_vars/b.yml", "ansible_user: bob").shows("a 10.99.0.1:2222 alice").shows("2222 bob");
    keywords_differ_by_play: Row::made().site("- { hosts: all, gather_facts: false, remote_user: alice, tasks: [RECORD] }
- { hosts: all, gather_facts: false, remote_user: bob, port: 2222, tasks: [RECORD] }\n")
        .shows("a 10.99.0.1:22 alice").shows("a 10.99.0.1:2222 bob");
    keyword_connection_local_reaches_no_machine: Row::made().play("hosts: all, connection: local")
        .file("@INV@/group_vars/all.yml", "ansible_port: 9").shows("a local");
    keyword_connection_gives_way_to_a_variable: Row::made().play("hosts: all, connection: local")
        .file("@INV@/host_vars/b.yml", "ansible_connection: ansible.builtin.ssh").shows("a local").shows("b 10.99.0.2");
    filter_of_a_role_fills_a_connection_variable: Row::made().site(WITH_ROLE).file(DEFAULTS, "ansible_user: \"{{ 'b' | who }}\"")
        .file("playbooks/roles/common/filter_plugins/who.py", "class FilterModule:\n    def filters(self): return {'who': lambda x: x + 'ob'}\n")
        .shows("22 bob");
    included_vars_give_the_only_way: Row::made().hidden().file("@INV@/group_vars/all.yml", INNER).file("playbooks/way.yml", PROXY)
        .site("- { hosts: all, gather_facts: false, tasks: [include_vars: way.yml, RECORD] }\n").shows("b 10.99.0.2");
    role_parameters_give_the_only_way: Row::made().hidden().before("rm ~/.ssh/id_ed25519").file("playbooks/roles/one/tasks/main.yml", "- RECORD\n")
        .site("- { hosts: all, gather_facts: false, roles: [{ role: one, ansible_private_key_file: ~/other }] }\n").shows("me other");
    defaults_of_an_included_role_give_the_only_way: Row::made().hidden().before("rm ~/.ssh/id_ed25519")
        .file(DEFAULTS, "ansible_private_key_file: ~/other").file("playbooks/roles/common/tasks/main.yml", "- RECORD\n")
        .site("- { hosts: all, gather_facts: false, tasks: [include_role: { name: common }] }\n").shows("me other");
    defaults_of_an_imported_role_give_the_only_way: Row::made().before("rm ~/.ssh/id_ed25519")
        .file(DEFAULTS, "ansible_private_key_file: ~/other").file("playbooks/roles/common/tasks/main.yml", "- RECORD\n")
        .site("- { hosts: all, gather_facts: false, tasks: [import_role: { name: common }] }\n").shows("me other");
    jump_host_by_a_peers_variable: Row::kept().play("hosts: b").shows("b 10.99.0.2")
        .file("hosts.ini", "gate ansible_host=10.99.0.9\nb ansible_host=inner.lan ansible_ssh_common_args='-J {{ hostvars.gate.ansible_host }}'\n");
    ssh_args_that_extend_a_peers: Row::made().file("@INV@/host_vars/a.yml", "ansible_ssh_args: -o SetEnv=SEEN=peer")
        .file("@INV@/host_vars/b.yml", "ansible_ssh_args: '{{ hostvars.a.ansible_ssh_args }} -l bob'").shows("b 10.99.0.2:22 bob usual: - peer");
    merged_maps: Row::made().cfg("[defaults]\nhash_behaviour = merge\n").records("{{ m.x }} {{ m.y }}")
        .file("@INV@/group_vars/all.yml", "{ m: { x: bob }, ansible_user: '{{ m.x }}' }").extra_vars(&[r#"{"m": {"y": 2}}"#]).shows("bob usual: bob 2");
    tags_of_the_cfg: Row::made().cfg("[tags]\nrun = wanted\nskip = always\n").shows("b 10.99.0.2")
        .site("- { hosts: a, gather_facts: false, tasks: [RECORD] }\n- { hosts: b, tags: [wanted], gather_facts: false, tasks: [RECORD] }\n");
}
