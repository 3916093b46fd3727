//! After an edit, `up --changed` and other narrowed runs must leave each host as a full run would.

use serde_json::json;

use super::Row;

const EDIT_A: &str = "echo 'x: new' > playbooks/host_vars/a.yml";
const ONE_STACK: &str = "up lab --yes --stack one";
const REBUILD: &str = "rebuild lab a --yes --allow-destroy a";

/// Its edit changes a's variable `x`.
fn edits_a(row: Row) -> Row {
    row.file("playbooks/group_vars/all.yml", "x: old").file("playbooks/host_vars/a.yml", "x: old").edited(EDIT_A)
}

fn reads(value: &str) -> Row {
    edits_a(Row::made().records(value))
}

/// Only a's play has the role.
fn in_role(tasks: &str) -> Row {
    Row::made()
        .site(
            "- { hosts: a, gather_facts: false, roles: [one] }\n- { hosts: b, gather_facts: false, tasks: [RECORD] }\n",
        )
        .file("playbooks/roles/one/tasks/main.yml", tasks)
}

/// a is in the stack one, and b in two.
fn in_two_stacks(row: Row) -> Row {
    let root = |name: &str, ip: &str| format!("output \"vms\" {{ value = {{ {name} = {{ ip = \"{ip}\" }} }} }}\n");
    let stacks = json!({ "stacks": { "one": { "dir": "one" }, "two": { "dir": "two" } } });
    row.file("one/main.tf", &root("a", "10.99.0.1")).file("two/main.tf", &root("b", "10.99.0.2")).settings(stacks)
}

fn learns_from_b() -> Row {
    edits_a(Row::made()).shows("new token").site(
        "- { hosts: b, gather_facts: false, tasks: [set_fact: { token: token }] }
- { hosts: a, gather_facts: false, vars: { v: \"{{ x }} {{ hostvars.b.token | default('none') }}\" }, tasks: [RECORD] }\n",
    )
}

rows! {
    own_variable: reads("{{ x }}").shows("a 10.99.0.1:22 me usual: new");
    play_hosts_all: reads("{{ x }} {{ ansible_play_hosts_all }}").shows("new ['a', 'b']");
    play_batch: reads("{{ x }} {{ ansible_play_batch | length }}").shows("new 2");
    limit_is_not_set: reads("{{ x }} {{ ansible_limit is defined }}").shows("new False");
    variable_of_a_peer: reads("{{ hostvars.a.x }}").shows("b 10.99.0.2:22 me usual: new");
    variable_of_a_peer_by_a_lookup: reads("{{ lookup('vars', 'host' ~ 'vars').a.x }}").shows("b 10.99.0.2:22 me usual: new");
    facts_of_a_peer: edits_a(Row::made()).shows("new 10.99.0.2")
        .site("- { hosts: all, gather_subset: ['!all', '!min', env], tasks: [RECORD],
    vars: { v: \"{{ x }} {{ (hostvars.b.ansible_facts.env.SSH_CONNECTION | default('- - none')).split()[2] }}\" } }\n");
    what_a_peer_registered: learns_from_b();
    run_once_shares_the_first_hosts_value: edits_a(Row::made()).shows("b 10.99.0.2:22 me usual: new")
        .site("- { hosts: all, gather_facts: false, tasks: [{ set_fact: { v: '{{ x }}' }, run_once: true }, RECORD] }\n");
    run_once_falls_to_the_same_host: edits_a(Row::made()).shows("a 10.99.0.1:22 me usual: new b")
        .site("- { hosts: all, order: reverse_sorted, gather_facts: false, vars: { v: '{{ x }} {{ first }}' },
    tasks: [{ set_fact: { first: '{{ inventory_hostname }}' }, run_once: true }, RECORD] }\n");
    fact_delegated_to_a_peer: edits_a(Row::made()).shows("b 10.99.0.2:22 me usual: new")
        .site("- { hosts: a, gather_facts: false, tasks: [{ set_fact: { v: '{{ x }}' }, delegate_to: b, delegate_facts: true }] }
- { hosts: all, gather_facts: false, tasks: [RECORD] }\n");
    lookup_of_a_file_outside_the_lab: Row::made().records("{{ lookup('file', '~/motd') }}").file("../home/motd", "old")
        .edited("echo new > ~/motd").shows(": new");
    lookup_of_a_command_in_doubled_quotes: in_role("- raw: 'record a {{ lookup(''pipe'', ''cat ~/motd'') }}'\n")
        .file("../home/motd", "old").edited("echo new > ~/motd").shows(": new");
    lookup_over_several_lines: in_role("- raw: >-\n    record a {{ query(\n      'lines', 'cat ~/motd'\n    ) | first }}\n")
        .file("../home/motd", "old").edited("echo new > ~/motd").shows(": new");
    file_mode: in_role("- copy: { src: run, dest: ~/run, mode: preserve }\n- raw: record a $(stat -c %a ~/run)\n")
        .file("playbooks/roles/one/files/run", "true\n").edited("chmod 755 playbooks/roles/one/files/run").shows(": 755");
    file_in_a_folder_that_tools_pass_over: in_role("- copy: { src: node_modules/x, dest: ~/x }\n- raw: record a $(cat ~/x)\n")
        .file("playbooks/roles/one/files/node_modules/x", "old")
        .edited("echo new > playbooks/roles/one/files/node_modules/x").shows(": new");
    file_included_from_another_folder: in_role("- include_vars: '@LAB@/elsewhere/v.yml'\n- RECORD\n")
        .file("elsewhere/v.yml", "v: old").edited("echo 'v: new' > elsewhere/v.yml").shows(": new");
    order_of_keys: Row::made().records("{{ rules | join(',') }}").file("playbooks/group_vars/all.yml", "rules: { allow: 1, deny: 2 }")
        .edited("echo 'rules: { deny: 2, allow: 1 }' > playbooks/group_vars/all.yml").shows("deny,allow");
    type_of_a_value: Row::made().file("playbooks/group_vars/all.yml", "x: { 1: one }")
        .records("{{ x | first is number }}").edited("echo \"x: { '1': one }\" > playbooks/group_vars/all.yml").shows("False");
    text_that_becomes_a_template: Row::made().file("playbooks/group_vars/all.yml", "v: !unsafe '{{ 6 * 7 }}'")
        .edited("sed -i 's/!unsafe//' playbooks/group_vars/all.yml").shows(": 42");
    order_of_hosts: Row::kept().records("{{ groups.all | first }}")
        .edited("printf '[db]\\nb ansible_host=10.99.0.2\\n[web]\\na ansible_host=10.99.0.1\\n' > hosts.ini").shows("usual: b");
    extra_vars_file: Row::made().extra_vars(&["@vars/lab.yml"]).file("vars/lab.yml", "v: old")
        .edited("echo 'v: new' > vars/lab.yml").shows(": new");
    second_source: Row::kept().sources(&["hosts.ini", "more/hosts"]).file("more/hosts", "[web]\n")
        .file("more/group_vars/web.yml", "v: old").edited("echo 'v: new' > more/group_vars/web.yml").shows(": new");
    answer_of_an_inventory_script: Row::kept().sources(&["hosts.ini", "list"]).file("../home/v", "old").edited("echo new > ~/v")
        .file("list", "#!/bin/sh\necho '{\"web\": {\"vars\": {\"v\": \"'$(cat ~/v)'\"}}, \"_meta\": {\"hostvars\": {}}}'").shows(": new");
    answer_of_a_vars_plugin: Row::made().file("../home/v", "old").edited("echo new > ~/v").shows(": new")
        .file("playbooks/vars_plugins/plug.py", "import os\nfrom ansible.plugins.vars import BaseVarsPlugin
class VarsModule(BaseVarsPlugin):
    def get_vars(self, loader, path, entities): return {'v': open(os.path.expanduser('~/v')).read().strip()}\n");
    script_outside_the_lab: in_role("- script: ~/step\n").file("../home/step", "#!/bin/sh\nrecord a old")
        .edited("sed -i s/old/new/ ~/step").shows(": new");
    part_that_a_template_includes: in_role("- raw: record a {{ lookup('template', '~/whole.j2') }}\n")
        .file("../home/whole.j2", "{% include 'part.j2' %}").file("../home/part.j2", "old").edited("echo new > ~/part.j2").shows(": new");
    file_that_a_glob_now_finds: in_role("- raw: record a {{ query('fileglob', '@LAB@/keys/*') | length }}\n")
        .file("keys/one", "").edited("touch keys/two").shows(": 2");
    file_that_is_now_found_first: in_role("- raw: record a {{ lookup('first_found', ['@LAB@/own', '@LAB@/usual']) | basename }}\n")
        .file("usual", "").edited("touch own").shows(": own");
    file_that_a_test_now_finds: in_role("- raw: record a {{ '@LAB@/flag' is exists }}\n").edited("touch flag").shows(": True");
    link_that_leads_elsewhere: in_role("- raw: record a {{ lookup('file', 'x') }}\n").file("one", "old").file("two", "new")
        .before("mkdir playbooks/roles/one/files; ln -s \"$PWD/one\" playbooks/roles/one/files/x")
        .edited("ln -sf \"$PWD/two\" playbooks/roles/one/files/x").shows(": new");
    test_plugin_of_the_lab: Row::made().cfg("[defaults]\ntest_plugins = tests\n").records("{{ 1 is fine }}")
        .file("tests/fine.py", "class TestModule:\n    def tests(self): return {'fine': lambda x: False}\n")
        .edited("sed -i s/False/True/ tests/fine.py").shows(": True");
    one_stack_and_what_a_peer_registered: in_two_stacks(learns_from_b()).narrowed(ONE_STACK);
    one_stack_and_play_hosts: in_two_stacks(reads("{{ x }} {{ ansible_play_hosts }}")).narrowed(ONE_STACK).shows("new ['a', 'b']");
    rebuild_and_what_a_peer_registered: learns_from_b().narrowed(REBUILD);
    rebuild_and_play_hosts: reads("{{ x }} {{ ansible_play_hosts }}").narrowed(REBUILD).shows("new ['a', 'b']");
}
